"""The real TensorBoard, a real browser, and a validator of JSON Schemas read what Lockstep writes."""

import json
import re
import shutil
import subprocess

import jsonschema
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from models import read_config
from support import PROGRAM, ROOT, train

CONFIG = {
    "model": {"type": "resnet", "depth": 8},
    "data": {"type": "fake", "image_size": 6, "eval_samples": 8},
    "train": {"steps": 12, "batch_size": 8, "log_every": 1, "eval_every": 4},
    "checkpoint": {"every_steps": 4, "keep": 9},
}


def test_tensorboard_has_each_point_once_after_a_resume(tmp_path):
    run = train(tmp_path / "run", CONFIG, "--stop-after", 10)
    for lost in ("step-00000008", "step-00000010"):
        shutil.rmtree(run / "checkpoints" / lost)
    train(run, CONFIG, "--set", "schedule.type=constant")

    events = EventAccumulator(str(run / "tensorboard")).Reload()
    records = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    for split, key in (("train", "loss"), ("train", "learning_rate"), ("eval", "accuracy")):
        points = [(point.step, point.tensor_proto.float_val[0]) for point in events.Tensors(f"{split}/{key}")]
        assert points == [(each["step"], pytest.approx(each[key])) for each in records if each["split"] == split]


def in_a_browser(page):
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    browser = ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={page.parent / 'profile'}", *offline]
    return subprocess.run([*browser, "--dump-dom", page.as_uri()], capture_output=True, text=True, check=True).stdout


def test_a_browser_draws_the_report_and_runs_none_of_the_names(tmp_path):
    attack = "<img src=x onerror=document.body.remove()>"
    runs = [train(tmp_path / "plain", CONFIG), train(tmp_path / "odd", CONFIG, "--set", "train.seed=1")]
    runs[1] = runs[1].rename(tmp_path / attack)
    (runs[1] / "config.json").write_text(json.dumps({attack: f"</script>{attack}"}))
    page = tmp_path / "page.html"
    subprocess.run([PROGRAM, "report", *runs, "--output", page], check=True)

    shown = in_a_browser(page)
    loss_chart = re.search(r"<figcaption>loss<.*?</svg>", shown)[0]
    assert [len(points.split()) for points in re.findall(r'points="([^"]*)"', loss_chart)] == [3, 12, 3, 12]
    assert not re.search('<img (?!src="data:image/jpeg)', shown)
    assert "&lt;/script&gt;&lt;img" in shown
    assert "<td>activations</td>" in shown


def test_a_browser_draws_the_results_of_a_thousand_classes(tmp_path):
    names = [f"<b>{label}</b>" for label in range(1000)]
    data = {**CONFIG["data"], "classes": 1000, "eval_samples": 8000}
    run = train(tmp_path / "run", {**CONFIG, "model": {**CONFIG["model"], "class_names": names}, "data": data})
    shown = re.search(r'<div id="classes">.*?<h2>Optimizer', in_a_browser(run / "report.html"), re.DOTALL)[0]
    assert shown.count('<img src="data:image/jpeg') == 48
    assert shown.count("<td>&lt;b&gt;") > 990
    assert "the 24 most confused classes" in shown
    assert not re.search(r"<b>\d", shown)
    assert (run / "report.html").stat().st_size < 400_000


def test_the_page_ranks_the_runs_and_leads_with_each_sets_quality(tmp_path):
    for name, accuracies in {"worse": [0.25, 0.5, 0.375], "better": [0.25, 0.75, 0.5]}.items():
        run = tmp_path / name
        run.mkdir()
        records = [{"step": 1, "split": "train", "loss": 3, "learning_rate": 0.1}]
        for step, accuracy in enumerate(accuracies):
            records.append({"step": step, "split": "eval", "set": "web", "loss": 2})
            records.append({"step": step, "split": "eval", "set": "quiz", "accuracy": accuracy, "samples": 8})
        (run / "metrics.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        best = {"set": "quiz", "metric": "accuracy", "mode": "max"}
        (run / "config.json").write_text(json.dumps({"seed": len(name), "checkpoint": {"best": best}}))
        (run / "summary.json").write_text(json.dumps({"status": "completed"}))
    subprocess.run([PROGRAM, "report", "worse", "better", "--output", "page.html"], cwd=tmp_path, check=True)

    shown = in_a_browser(tmp_path / "page.html")
    rows = re.findall("<tr>.*?</tr>", re.search('id="ranking">.*?</table>', shown)[0])
    assert [re.findall(r"<t[hd][^>]*>([^<]*)", row)[:8] for row in rows] == [
        ["rank", "run", "status", "eval/quiz/accuracy", "eval step", "best step", "step", "seed"],
        ["1", "better", "completed", "75", "1", "1", "2", "6"],
        ["2", "worse", "completed", "50", "1", "1", "2", "5"],
    ]
    assert re.findall("<figcaption>(.*?)<small>(.*?)<", shown) == [
        ("loss", "nats"),
        ("loss on web", "nats"),
        ("accuracy on quiz", "%"),
        ("learning rate", ""),
    ]
    assert shown.count("<title>The best step of better: 1<") == 2


def test_the_schema_takes_what_the_parser_takes(tmp_path):
    schema = json.loads(subprocess.run([PROGRAM, "schema"], capture_output=True, check=True).stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    for path in [*(ROOT / "configs").iterdir(), train(tmp_path / "run", CONFIG) / "config.json"]:
        validator.validate(read_config(path))
    for wrong in ({"dept": 8}, {"type": "resnet", "heads": 2}, {"type": "vgg"}, {"type": "gpt", "layers": "2"}):
        assert not validator.is_valid({**CONFIG, "model": wrong})
