"""scripts/sort-imagenet, with the standard library only. tests/peers has the devkit's test, which needs SciPy."""

import subprocess
import sys
import tarfile
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "sort-imagenet"
SYNSETS = ["n03995372", "n01440764", "n03995372", "n02099601"]
LABELS = {f"ILSVRC2012_val_{number:08}": synset for number, synset in enumerate(SYNSETS, 1)}
FIRST, SECOND, _, LAST = LABELS
SORTED = {f"{synset}/{image}.JPEG": image for image, synset in LABELS.items()}

ORDERED = "".join(f"{synset}\n" for synset in SYNSETS)
NAMED = "".join(f"{image}.JPEG {synset}\n" for image, synset in reversed(LABELS.items()))
KAGGLE = "ImageId,PredictionString\n" + "".join(
    f"{image},{synset} 85 1 499 272 {synset} 1 2 3 4 \n" for image, synset in reversed(LABELS.items())
)


class SortImageNet(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.root = Path(scratch.name)
        self.val = self.root / "val set"
        for image in LABELS:
            self.write(f"val set/{image}.JPEG", image)

    def write(self, name, text, encoding="utf-8"):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    def files(self):
        return {str(path.relative_to(self.val)): path.read_text() for path in self.val.rglob("*") if path.is_file()}

    def sort(self, labels):
        path = self.write("labels", labels) if isinstance(labels, str) else labels
        return subprocess.run([sys.executable, SCRIPT, self.val, path], capture_output=True, text=True)

    def assert_sorts(self, labels, expected=SORTED):
        done = self.sort(labels)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(self.files(), expected)

    def assert_refuses(self, labels, reason):
        before = self.files(), set(self.val.iterdir())
        done = self.sort(labels)
        self.assertEqual(done.returncode, 2, done.stderr)
        self.assertRegex(done.stderr, rf"\Aerror: .*{reason}.*\n\Z")
        self.assertEqual((self.files(), set(self.val.iterdir())), before)

    def test_text_in_each_form_and_encoding(self):
        for text in (ORDERED, NAMED, KAGGLE, "file;class\n" + NAMED.replace(" ", ";")):
            for encoding, ending in (("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")):
                with self.subTest(text=text, encoding=encoding):
                    self.setUp()
                    self.assert_sorts(self.write("labels", text.replace("\n", ending), encoding))

    def test_annotations(self):
        for image, synset in LABELS.items():
            box = f"<object><name>{synset}</name></object>"
            self.write(f"boxes/val/{image}.xml", f"<annotation>\r\n{box}{box}</annotation>", "utf-8-sig")
        self.assert_sorts(self.root / "boxes")
        self.write(f"boxes/val/{LAST}.xml", "<annotation>")
        self.assert_refuses(self.root / "boxes", f"{LAST}.xml is damaged")

    def test_goes_on_after_an_interruption(self):
        (self.val / LABELS[SECOND]).mkdir()
        (self.val / LABELS[LAST]).mkdir()
        (self.val / f"{SECOND}.JPEG").rename(self.val / LABELS[SECOND] / f"{SECOND}.JPEG")
        self.assert_sorts(ORDERED)
        self.assert_sorts(ORDERED)

    def test_other_files_shift_no_label(self):
        others = {f"._{FIRST}.JPEG": "a resource fork", "A_README.txt": "notes"}
        for name, text in others.items():
            self.write(self.val / name, text)
        self.assert_sorts(ORDERED, SORTED | others)

    def test_refuses_labels_that_do_not_fit(self):
        for labels, reason in [
            (ORDERED + "n01440764\n", "4 images .* 5 labels"),
            ("", "4 images .* 0 labels"),
            (NAMED.replace(LAST, "other"), f"{LAST}.JPEG has no label"),
            (NAMED + "other n01440764\n", "other is missing"),
            (NAMED + f"{LAST} n01440764\n", "line 5 .* second class"),
            (NAMED + "n01440764\n", "some lines only"),
            (NAMED.replace(LABELS[SECOND], "../n01440764"), "line 3 must name one synset"),
            (KAGGLE.replace("1 2 3 4", "1 2 3 4 n00000001"), "line 2 must name one synset"),
            ("490\n361\n171\n822\n", "Class numbers will not do"),
            (self.root / "absent.tar.gz", "No such file"),
            (self.write("devkit.tar.gz", "<html>"), "not a whole tar archive"),
        ]:
            with self.subTest(reason):
                self.assert_refuses(labels, reason)

    def test_refuses_an_archive_that_is_not_the_devkit(self):
        with tarfile.open(self.root / "other.tar.gz", "w:gz") as archive:
            archive.add(self.val, "val")
        self.assert_refuses(self.root / "other.tar.gz", "has no meta.mat")

    def test_never_overwrites(self):
        self.write(self.val / LABELS[LAST] / f"{LAST}.JPEG", "another image")
        self.assert_refuses(NAMED, "the same name")

    def test_refuses_a_file_in_place_of_a_class(self):
        self.write(self.val / LABELS[LAST], "")
        self.assert_refuses(NAMED, f"{LABELS[LAST]} is not a folder")

    def test_refuses_to_break_a_link(self):
        (self.val / f"{LAST}.JPEG").rename(self.root / "original")
        (self.val / f"{LAST}.JPEG").symlink_to("../original")
        self.assert_refuses(NAMED, "relative link")

    def test_refuses_other_labels_than_before(self):
        self.assert_sorts(ORDERED)
        self.assert_refuses("\n".join(reversed(SYNSETS)), "is labelled")


if __name__ == "__main__":
    unittest.main()
