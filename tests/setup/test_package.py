import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def build(kind, source):
    code = f"from setuptools import build_meta; build_meta.build_{kind}('dist')"
    subprocess.run([sys.executable, "-c", code], cwd=source, check=True, capture_output=True)
    return next((source / "dist").iterdir())


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_a_wheel_holds_all_code_configs_models_and_templates(tmp_path):
    source = tmp_path / "source"
    for folder in ("camrank_d2", "configs"):
        ignore = shutil.ignore_patterns("__pycache__", ".*")
        shutil.copytree(ROOT / folder, source / folder, ignore=ignore)
    for name in ("setup.py", "pyproject.toml", "LICENSE"):
        shutil.copy(ROOT / name, source)
    for extra in ("camrank_d2/models/extra.safetensors", "configs/ablations/extra.yaml"):
        (source / extra).parent.mkdir(exist_ok=True)
        (source / extra).touch()
    expected = {f"camrank_d2/{name}" for name in files(source / "camrank_d2")}
    expected |= {f"camrank_d2/configs/{name}" for name in files(source / "configs")}

    # By way of the source archive, as `python -m build` does it.
    subprocess.run(["tar", "xf", build("sdist", source)], cwd=tmp_path, check=True)
    with zipfile.ZipFile(build("wheel", next(tmp_path.glob("camrank_d2-*")))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert packed == expected
    assert "camrank_d2/visualization/templates/report.html" in packed
