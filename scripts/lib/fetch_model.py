"""The download behind scripts/fetch-model. Usage: fetch_model.py NAME DIR"""

import json
import re
import shutil
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NoReturn

from huggingface_hub import hf_hub_download, logging, model_info
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import disable_progress_bars

WEIGHTS = "model.safetensors"
SHARDED_WEIGHTS = re.compile(r"model-\d+-of-\d+\.safetensors|model\.safetensors\.index\.json")
DESCRIPTIONS = {
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "added_tokens.json",
    "chat_template.jinja",
    "merges.txt",
    "sentencepiece.bpe.model",
    "special_tokens_map.json",
    "spiece.model",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "vocab.json",
    "vocab.txt",
    "modules.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
}
# The receipt file tells a later run which model a folder holds, and which files a complete download has.
RECEIPT = ".fetched.json"
STAGING = ".fetching"


def stop(message: str, status: int = 2) -> NoReturn:
    print("error:", " ".join(message.split()), file=sys.stderr)
    sys.exit(status)


def look_up(name: str) -> tuple[str | None, list[str]]:
    """Returns the model's newest revision, and the files to download from it."""
    model = model_info(name)
    offered = {file.rfilename for file in model.siblings or []}
    weights = offered & {WEIGHTS} or set(filter(SHARDED_WEIGHTS.fullmatch, offered))
    if not weights:
        stop(f"{name} has no {WEIGHTS}; choose another model, or convert it with transformers' save_pretrained")
    if "config.json" not in offered:
        stop(f"{name} has no config.json; choose a model that transformers or timm saved")
    return model.sha, sorted(offered & DESCRIPTIONS) + sorted(weights)


def read_receipt(name: str, folder: Path) -> tuple[str | None, list[str]] | None:
    """Returns the revision and files of an earlier download, or None for a new or empty folder."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return None
    with suppress(OSError, ValueError, KeyError):
        receipt = json.loads((folder / RECEIPT).read_text())
        if receipt["name"] == name:
            return receipt["revision"], receipt["files"]
    stop(f"{folder} exists, and is neither empty nor a download of {name}; name another folder, or remove it")


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def fetch(name: str, folder: Path) -> None:
    earlier = read_receipt(name, folder)
    revision, files = earlier or look_up(name)
    missing = [file for file in files if not (folder / file).exists()]
    with ExitStack() as undo:
        for part in [*reversed(folder.parents), folder]:
            if not part.exists():
                part.mkdir()
                undo.callback(remove_if_empty, part)
        if not earlier:
            undo.callback((folder / RECEIPT).unlink, missing_ok=True)
            (folder / RECEIPT).write_text(json.dumps({"name": name, "revision": revision, "files": files}) + "\n")
        undo.callback(shutil.rmtree, folder / STAGING, ignore_errors=True)
        for file in missing:
            hf_hub_download(name, file, revision=revision, local_dir=folder / STAGING)
        for file in missing:
            if not (parent := (folder / file).parent).exists():
                parent.mkdir()
                undo.callback(remove_if_empty, parent)
            undo.callback((folder / file).unlink, missing_ok=True)
            (folder / STAGING / file).rename(folder / file)
        undo.pop_all()
    shutil.rmtree(folder / STAGING, ignore_errors=True)


def main(name: str, folder: str) -> None:
    logging.set_verbosity_error()
    if not sys.stderr.isatty():
        disable_progress_bars()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        fetch(name, Path(folder))
    except KeyboardInterrupt:
        stop(f"the download of {name} was interrupted", 1)
    except HFValidationError:
        stop(f"{name} is not a model's name; give one like timm/resnet18.a1_in1k")
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        stop(f"cannot write {folder}: {error.strerror}; name another folder")
    except Exception as error:  # The HTTP client's errors have no base in common with the library's own.
        if isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403, 404):
            stop(f"{name} does not exist or is not open to you; check the name, or set HF_TOKEN for a private model")
        stop(f"cannot download {name}: {error}; check the network and the disk, and try again", 1)
    print(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
