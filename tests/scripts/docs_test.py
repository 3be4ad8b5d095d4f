"""Holds the manual to the program. Usage: docs_test.py PROGRAM"""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(sys.argv.pop(1)).resolve()
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


class Docs(unittest.TestCase):
    def test_the_quick_commands_run(self):
        """Those in blocks marked `sh quick`, page by page, in a folder that stands in for the checkout."""
        scripts = {page: re.findall(r"```sh quick\n(.*?)```", page.read_text(), flags=re.DOTALL) for page in PAGES}
        self.assertGreaterEqual(sum(map(len, scripts.values())), 4)
        environment = {**os.environ, "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "-1"}
        for page, blocks in scripts.items():
            with self.subTest(page.name), tempfile.TemporaryDirectory() as folder:
                Path(folder, "configs").symlink_to(ROOT / "configs")
                Path(folder, "build").symlink_to(PROGRAM.parent)
                command = ["sh", "-exc", "".join(blocks)]
                done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
                self.assertEqual(done.returncode, 0, done.stderr)

    def test_every_link_leads_somewhere(self):
        for page in PAGES:
            for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
                target = page.parent / file if file else page
                with self.subTest(f"{page.name}: {file}#{anchor}"):
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors_of(target))

    def test_the_program_has_the_messages_that_are_looked_up(self):
        sources = [path for folder in ("src", "cmake", "scripts") for path in (ROOT / folder).rglob("*")]
        code = "".join(path.read_text(errors="ignore") for path in sources if path.is_file())
        code = re.sub(r'"\s*\n\s*"', "", code)  # Joins the parts of long literals.
        messages = re.findall(r"^\| `([^`]+)`", (ROOT / "docs/troubleshooting.md").read_text(), flags=re.MULTILINE)
        self.assertGreater(len(messages), 10)
        self.assertEqual([message for message in messages if message not in code], [])

    def test_every_command_and_option_is_described(self):
        def help_of(*words):
            return subprocess.run([PROGRAM, *words, "--help"], capture_output=True, text=True, check=True).stdout

        commands = re.findall(r"^  ([a-z]+)  ", help_of(), flags=re.MULTILINE)
        self.assertIn("train", commands)
        names = {f"lockstep {command}" for command in commands}
        names |= {option for command in commands for option in re.findall(r"--[a-z-]+", help_of(command))}
        manual = "".join(page.read_text() for page in PAGES)
        self.assertEqual([name for name in names if name not in manual], [])


if __name__ == "__main__":
    unittest.main()
