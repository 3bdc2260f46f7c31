"""Public models, converted once and kept in pytest's cache."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

FOLDER = Path(__file__).parents[2] / ".pytest_cache" / "models"
T5, WHISPER = "google-t5/t5-small", "openai/whisper-tiny"


def for_ctranslate2(name):
    path = FOLDER / name.partition("/")[2]
    FOLDER.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if not path.exists():
            subprocess.run([sys.executable, __file__, name, path], check=True)
    return str(path)


def minilm():
    from huggingface_hub import hf_hub_download

    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


if __name__ == "__main__":
    from ctranslate2.converters import TransformersConverter

    with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
        shutil.move(TransformersConverter(sys.argv[1]).convert(f"{folder}/model"), sys.argv[2])
