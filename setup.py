from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup


def matching(pattern: str) -> list[str]:
    return sorted(map(str, Path().glob(pattern)))


setup(
    name="gccg_ros",
    version=ElementTree.parse("package.xml").findtext("version"),
    description="Overhead images from a vehicle's camera and LiDAR, for ROS 2",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["gccg_ros", "gccg_ros.*"]) + find_packages("export_tools"),
    package_dir={"gccg_ros_tools": "export_tools/gccg_ros_tools"},
    package_data={
        "gccg_ros": ["py.typed", "weights/*/*", "weights/*/*/*"],
        "gccg_ros.cli": ["*.html"],
        "gccg_ros.nodes": ["*.xml"],
        "gccg_ros.simulation": ["demo/*"],
        "gccg_ros_tools.orthophotos": ["*.safetensors"],
    },
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/gccg_ros"]),
        ("share/gccg_ros", ["package.xml"]),
        ("share/gccg_ros/launch", matching("launch/*.launch.py")),
        ("share/gccg_ros/config", [*matching("config/*.*"), "gccg_ros/nodes/fastdds.xml"]),
    ],
    install_requires=[
        "affine>=3",
        "jinja2>=3",
        "lz4>=4",
        "numba>=0.59",
        "numpy>=1.25",
        "onnxruntime>=1.21",
        "opencv-python-headless>=4.8",
        "openvino>=2025.1; platform_machine == 'x86_64'",
        "pillow>=9",
        "pydantic>=2.5",
        "pyproj>=3.5",
        "pyyaml>=6",
        "rasterio>=1.3",
        "rosbags>=0.11",
        "scipy>=1.11",
        "small_gicp>=1.0",
        "tqdm>=4.60",
        "velodyne-decoder>=3.0",
        "zstandard>=0.22",
    ],
    extras_require={
        "gpu": ["tensorrt>=10.3", "cuda-python>=12.6.2"],
        "jetson": ["cuda-python>=12.6.2,<12.7"],
        "metrics": ["torchmetrics[image]>=1.4"],
        "text": ["huggingface_hub>=0.23", "tokenizers>=0.19,<1"],  # 1.0 has another interface.
        "dev": [
            "cuda-python",
            "hypothesis",
            "import-linter",
            "mypy",
            "pytest",
            "pytest-xdist",
            "ruff",
            "selenium",
            "tensorrt-rtx",
            "types-PyYAML",
        ],
        "train": [
            "accelerate>=1.0",
            "diffusers>=0.32",
            "onnx>=1.17",
            "onnxscript>=0.5",
            "safetensors>=0.4",
            "scikit-image>=0.22",
            "tensorboard>=2.15",
            "torch>=2.9",
            "transformers>=4.45",
        ],
    },
    entry_points={
        "console_scripts": [
            "gccg = gccg_ros.cli.main:main",
            *(
                f"{name} = gccg_ros.nodes.main:{name}"
                for name in (
                    "synchronizer",
                    "generator",
                    "localizer",
                    "overhead",
                    "all_nodes",
                    "replay",
                )
            ),
        ],
        "gccg_ros.commands": [
            f"{name} = gccg_ros_tools.commands.{name}"
            for name in ("prepare", "train", "distill", "export", "evaluate", "ablate", "benchmark")
        ],
    },
)
