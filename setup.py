import re
from pathlib import Path

from setuptools import find_packages, setup

VERSION = (Path(__file__).parent / "camrank_d2" / "version.py").read_text(encoding="utf-8")

setup(
    name="camrank_d2",
    version=re.search(r'__version__ = "(.+)"', VERSION)[1],
    description="Find, outline and rank camouflaged objects with Detectron2.",
    license="Apache-2.0",
    python_requires=">=3.10",
    # configs/ stays at the top of the checkout, as in Detectron2, and is installed in the package.
    packages=[*find_packages(include=["camrank_d2*"]), "camrank_d2.configs"],
    package_dir={"camrank_d2.configs": "configs"},
    package_data={
        "camrank_d2": ["models/*.safetensors", "**/templates/*"],
        "camrank_d2.configs": ["**/*.yaml"],
    },
    include_package_data=False,
    install_requires=[
        "detectron2>=0.6",  # not on PyPI: install it first, as docs/install.md says
        "fvcore",
        "huggingface_hub",
        "isal",
        "jinja2",
        "matplotlib",
        "numpy",
        "onnx",
        "onnxruntime",
        "opencv-python-headless",
        "pandas",
        "pillow>=11",
        "portalocker",
        "pot",
        "pycocotools",
        "python-calamine",
        "pyyaml",
        "rich",
        "roifile",
        "safetensors",
        "scipy",
        "simplejpeg>=1.7",
        "starlette",
        "tabulate",
        "tensorboard",
        "threadpoolctl",
        "timm>=1.0.21",
        "torch>=2.5",
        "torchvision",
        "typer>=0.19",
        "uvicorn",
    ],
    extras_require={
        "field": ["av>=17", "pi-heif", "pillow-avif-plugin", "rawpy"],
        "dev": [
            "httpx",
            "hypothesis",
            "import-linter>=2.6",
            "mypy",
            "openpyxl",
            "playwright",
            "pysodmetrics",
            "pytest",
            "ruff",
            "types-pyyaml",
        ],
    },
    entry_points={"console_scripts": ["camrank = camrank_d2.cli.main:main"]},
)
