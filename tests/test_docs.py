"""Every `sh` and `python` block in docs/ runs, in the order of its page."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, pair_set, read

BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in sorted((ROOT / "docs").glob("*.md")) if BLOCK.search(page.read_text())]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples(page, sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    Path("datasets").symlink_to(ROOT / "datasets")
    for language, code in BLOCK.findall(page.read_text()):
        if "DATABASE_URL" in code:
            if not (database := os.environ.get("SCBLOCK_TEST_DATABASE")):
                pytest.skip("SCBLOCK_TEST_DATABASE names no PostgreSQL")
            monkeypatch.setenv("DATABASE_URL", database)
        if language == "sh":
            subprocess.run(["bash", "-ec", code], check=True)
        else:
            exec(code, {})
    if page.stem == "tutorial":
        assert sample.recall(pair_set(read("out/pairs.csv"))) > 0.97
        assert read("out/entities.csv").cluster.nunique() == pytest.approx(1_500 - len(sample.matches), rel=0.1)
    if page.stem == "text":
        assert list(read("out/groups.csv").cluster) == ["0", "0", "1", "1"]


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("d*/*.md")]:
        for file, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / (file or page.name)
            assert target.exists(), (page, file)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], (
                page,
                anchor,
            )
