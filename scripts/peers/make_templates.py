"""Writes templates and what transformers makes of them to tests/data/templates.json, for tests/jinja."""

import json
from datetime import datetime
from pathlib import Path
from unittest.mock import Mock, patch

from transformers.utils import chat_template_utils

NOW = datetime(2025, 2, 9, 3, 4, 5)
MESSAGES = [
    {"role": "system", "content": " Be brief.\u3000"},
    {"role": "user", "content": "Is it <warm> in Zürich? 😀"},
    {"role": "assistant", "content": "", "calls": [{"name": "weather", "arguments": {"city": "Zürich", "days": 2}}]},
    {"role": "tool", "content": "21.5"},
    {"role": "assistant", "content": "<think>\nIt is.\n</think>\n\nYes."},
]
VARIABLES = {
    "text": "\x1c\u00a0aé😀 b,c,,d\u2028\x85",
    "odd": 'it\'s "so"\\\n\t\x00\x08\x7f\xad\u200b\U000e0001é',
    "numbers": [3, 1, 2, 1],
    "words": ["b", "A", "a", "É"],
    "schema": {"type": "array", "items": {"z": None, "a": [True, 1.0, []]}, "B": {}, "id": 2**64 - 1},
}

TEMPLATES = [
    # Whole chat templates.
    "{% for m in messages %}{{ '<|' + m.role + '|>\n' + m['content'] | trim + '<|end|>\n' }}{% endfor %}",
    """{%- macro call(c, end='\\n') -%}
  {{ c.name }}({% for key, value in c.arguments.items() %}{{ key }}={{ value | tojson }}{{ ', ' if not loop.last }}
  {%- endfor %}){{ end }}
{%- endmacro %}
{%- set state = namespace(last_user=-1) %}
{%- for m in messages[::-1] if m.role == 'user' and state.last_user < 0 %}
  {%- set state.last_user = messages | length - loop.index %}
{%- endfor %}
{% for m in messages %}
  {% if m.role != 'assistant' %}
[{{ m.role | upper }} {{ state.last_user }}] {{ m.content }}
  {% else %}
    {% generation %}
      {% for c in m.calls %}{{ call(c) }}{% else %}{{ m.content.split('</think>')[-1].lstrip('\\n') }}{% endfor %}
    {% endgeneration %}
  {% endif %}
{% endfor %}
""",
    "é{% generation %}{% set x = 1 %}😀{% endgeneration %}{{ x }}{% generation %}{% endgeneration %}",
    "{{ strftime_now('%d %b %Y, %A %-d %B %H:%M:%S.%f%z %%f') }}{{ strftime_now('') }}",
    # Whitespace and literals.
    "a\r\n  {% if true %}\r\n b \n\t{# c #}\n {{ 1 }}\n x {% endif %} \n\n",
    "a \u3000\n{%- if true -%}\n\x1c b {{- 1 -}} c {#- d -#} e\n  {%+ endif +%}\nf",
    " {% raw %}\n{{ a }}{% if %}\n  {% endraw %}\nb { c } {{ {'a': {'b': '}}'}} }}",
    r"""{{ 'a\n\t\x41\u00e9\U0001F600\101\q\é\'' "b\"" }} {{ 1_000 }} {{ 1.5e3 }} {{ [[1, 2]].0.1 }}""",
    # Printing.
    "{{ none }} {{ True }} {{ (1,) }} {{ () }} {{ 1, 'a' }} {{ [missing] }} {{ schema }} {{ [odd, \"'\", text] }}",
    "{{ [0.1 + 0.2, 1e15, 1e16, 1e-4, 1e-5, -0.0, 5e-324, 2 / 1, 'inf' | float, 'nan' | float] }}",
    "{{ schema | tojson }} {{ odd | tojson }} {{ (odd ~ text) | tojson(ensure_ascii=true) }} {{ {1: 2} | tojson }}",
    "{{ schema | tojson(indent=2) }} {{ schema | tojson(separators=(',', ':'), sort_keys=true) }}",
    "{{ [[1]] | tojson(indent=0) }} {{ ['-inf' | float] | tojson(indent='\t') }}",
    "{{ '<' + '>' | safe }} {{ '<' ~ '>' | safe }} {{ '<&\"' | e | e }} {{ ['a' | safe] }}",
    # Operators.
    "{{ [-7 // 2, -7 % 2, 7 % -2, -7.5 // 2, -7.5 % 2, 2 ** 3 ** 2, -2 ** 2, 2 ** -1, true + 1, 1 + 2 * 3] }}",
    "{{ [1 < 2 < 2, 1 == 1.0, 'é' > 'z', [1, 2] < [1, 3], (1,) == [1], 0 or 'a', 1 and [], not 1 == 2] }}",
    "{{ ['b,' in text, 4 not in numbers, 'B' in schema, 1 in missing, 'ab' * 2, 2 * [1], [1] + [2], 1 ~ none] }}",
    "{{ [text | length, text[4], text[-3], text[2:5], text[::-2], text[99], numbers[-9:9:2], numbers[3:0:-1]] }}",
    # Undefined values, and methods that hide items.
    "[{{ missing }}{{ schema.missing }}{{ none.a }}{{ 1 if false }}] {{ missing | length }} {{ missing == missing }}",
    "{{ [missing | default(1), '' | d(2), '' | d(3, true), missing is iterable, missing | items | list] }}",
    "{{ [schema.items is callable, schema['items'] is mapping, numbers.append is defined, {'pop': 1}.pop] }}",
    # Scopes.
    "{% set x = 0 %}{% for n in numbers %}{{ x }}{% set x = n %}{{ x }}{% endfor %}{{ x }}{{ n }}",
    "{% for n in [1] %}[{{ words }}]{% endfor %}{% set words = 1 %}{% if true %}{% set y = 2 %}{% endif %}{{ y }}",
    "{% for n in numbers if n > 1 %}{{ [loop.index0, loop.revindex, loop.length, loop.previtem, loop.nextitem] }}"
    "{% endfor %}",
    "{% for n in numbers %}{% if n == 1 %}{% continue %}{% elif n == 2 %}{% break %}{% endif %}{{ n }}{% endfor %}",
    "{% for n in [] %}a{% else %}b{% endfor %}{% for n in [1] %}{% break %}{% else %}c{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy')] %}{% set d, e = c, b %}{{ a, d, e }}{% endfor %}",
    "{% set x | trim %} a{% set y = 1 %} {% endset %}[{{ x }}{{ y }}]{% filter upper %}b{{ x }}{% endfilter %}",
    "{% macro f(n, m=n + 1) %}{{ n }}{{ m }}{{ late }}{{ f(n - 1) if n }}{% endmacro %}{% set late = '.' %}"
    "{{ f(2, m=9) }} {{ f(**{'n': 0}) }} {{ dict(schema.B, a=1, **{'b' ~ 1: 2}) }}",
    # Methods, filters and tests.
    "{{ [text.strip(), text.lstrip(), text.rstrip('\x85\u2028d'), text.split(), text.split(',', 2)] }}",
    "{{ [text.split(none, 1), text.splitlines(), text.find('b'), text.count(','), text.replace('', '-', 4)] }}",
    "{{ ['ab'.startswith(('x', 'a')), 'ab'.endswith('a'), '-'.join(words), '{}{{{a}}}'.format(none, a=[1])] }}",
    "{{ ['ßa'.upper(), 'ΟΔΟΣ İ'.lower(), 'ǆA B'.capitalize(), \"it's a-b\".title(), \"it's a-b\" | title] }}",
    "{{ [schema.get('x'), schema.get('x', 1), schema.keys() | list, schema.values() | first, schema | last] }}",
    "{{ messages | selectattr('role', 'equalto', 'assistant') | map(attribute='calls.0', default=0) | list }}",
    "{{ messages | rejectattr('calls') | join('/', attribute='role') }} {{ numbers | reject('odd') | list }}",
    "{{ [words | sort, words | sort(true, true), words | unique | list, words | map('lower') | reverse] }}",
    "{{ [schema | dictsort | map('first') | list, numbers | sum, words | max, -2 | abs, 'a' if [] | select] }}",
    "{{ [' 1_2 ' | int, '2.9' | int, 'x' | int(7), '٣' | float, none | int, 1 | string, 'aa' | replace('a', 1, 1)] }}",
    "{{ 'a\n\nb\n' | indent(2) }}|{{ 'a\n\nb' | indent('>', true, true) }}|{{ range(5, 0, -2) | list }}",
    "{% for x in [none, true, 0, 1.5, 'a', [], {}, missing] %}{{ [x is none, x is boolean, x is true, x is false,"
    " x is integer, x is float, x is number, x is string, x is sequence, x is mapping, x is defined] }}{% endfor %}",
    "{{ [4 is divisibleby 2, 1 is in numbers, 0 is sameas false, 2 is ge(2), 3 is not even, numbers | min] }}",
    "{% if false %}{{ 1 | unknown }}{{ 1 is unknown }}{{ text.unknown() }}{% endif %}",
]


def case(template: str) -> dict[str, object]:
    texts, spans = chat_template_utils.render_jinja_template(
        [MESSAGES], chat_template=template, return_assistant_tokens_mask=True, **VARIABLES
    )
    generated = [[len(texts[0][:index].encode()) for index in span] for span in spans[0]]
    return {"template": template, "text": texts[0], "generated": generated}


if __name__ == "__main__":
    with patch.object(chat_template_utils, "datetime", Mock(now=lambda: NOW)):
        cases = ",\n".join(json.dumps(case(template)) for template in TEMPLATES)
    path = Path(__file__).resolve().parents[2] / "tests" / "data" / "templates.json"
    path.write_text(f'{{"variables": {json.dumps({"messages": MESSAGES, **VARIABLES})},\n"cases": [\n{cases}\n]}}\n')
