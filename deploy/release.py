"""Checks a release's tag, and writes a copy of the chart that names the published image.

    python3 deploy/release.py v1.2.3 registry.example.com/acme/batchwarden dist/chart

It needs only the standard library, so that the job that may publish installs nothing.
"""

import argparse
import re
import shutil
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CHART = ROOT / "charts" / "batchwarden"


def check_tag(tag: str) -> None:
    if not re.fullmatch(r"v[0-9]+\.[0-9]+\.[0-9]+", tag):
        sys.exit(f"error: {tag!r} is not a version tag. Write one such as v1.2.3.")
    chart = dict(re.findall(r"^(\w+): *(\S+)", (CHART / "Chart.yaml").read_text(), re.MULTILINE))
    versions = {
        "version in pyproject.toml": tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"],
        "version in Chart.yaml": chart["version"],
        "appVersion in Chart.yaml": chart["appVersion"],
    }
    if wrong := [f"{place} is {version}" for place, version in versions.items() if f"v{version}" != tag]:
        sys.exit(f"error: the tag is {tag}, but {', and '.join(wrong)}. Make them agree, and tag again.")


def copy_chart(image: str, folder: Path) -> None:
    values, count = re.subn(
        r'^(?:  #.*\n)*  repository: ""$',
        lambda _: f'  repository: "{image}"',
        (CHART / "values.yaml").read_text(),
        flags=re.MULTILINE,
    )
    if count != 1:
        sys.exit("error: the chart's values.yaml must have one line `  repository: \"\"`, for the image's name.")
    shutil.copytree(CHART, folder)
    (folder / "values.yaml").write_text(values)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tag")
    parser.add_argument("image", help="the image's name, without a tag")
    parser.add_argument("folder", type=Path, help="a new folder for the chart")
    arguments = parser.parse_args()
    check_tag(arguments.tag)
    copy_chart(arguments.image, arguments.folder)
