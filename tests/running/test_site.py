"""Build the site from a wheel, outside the checkout, and read it in a browser with no network."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from qpkg.files import SOURCE

PROBLEMS = """() => {
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const article = document.querySelector("article").cloneNode(true);
  all("pre, code, mjx-container, script, style", article).forEach((node) => node.remove());
  return {
    raw: article.textContent.match(/\\\\[a-z([]+|\\$|@@|\\{glue/g) ?? [],
    formulas: all("mjx-merror, mjx-mtext[style*=red]").map((e) => e.textContent),
    images: all("img").filter((i) => !i.naturalWidth || !i.alt).map((i) => i.src.slice(0, 99)),
    sideways: document.documentElement.scrollWidth > innerWidth,
  };
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("site")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, SOURCE]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "installed")
    outside = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(folder / "installed")}}
    for words in ["run", "claims"], ["book", "--no-execute"]:
        done = command(*words, **outside)
        assert done.returncode == 0, done.stderr
    return folder / "_build/html"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        installed = shutil.which("chromium")
        if not installed and not Path(playwright.chromium.executable_path).exists():
            pytest.skip("needs Chromium: install it, or run `playwright install chromium`")
        yield playwright.chromium.launch(executable_path=installed)


def test_the_wheel_runs_a_chapter_and_its_site_loads_nothing_remote(site):
    assert "\\toprule" in (site.parent / "claims.tex").read_text("utf-8")
    for page in site.glob("notebooks/*.html"):
        assert not re.search(
            r'<(script|link|img)[^>]+(src|href)="(https?:)?//', page.read_text("utf-8")
        )


def test_every_page_is_whole_on_a_desktop_and_a_phone(site, browser):
    page, failed = browser.new_context(offline=True).new_page(), []
    page.on("requestfailed", lambda request: failed.append(request.url))
    pages = [*site.glob("book/**/*.html"), *site.glob("notebooks/*.html")]
    assert len(pages) > 20
    for path in pages:
        page.goto(path.as_uri())
        page.evaluate("window.MathJax?.startup?.promise")
        for width in 1280, 390:
            page.set_viewport_size({"width": width, "height": 800})
            found = page.evaluate(PROBLEMS)
            assert not any(found.values()) and not failed, (path.name, width, found, failed)


def test_the_widgets_respond_and_the_audio_loads(site, browser):
    page = browser.new_context(offline=True).new_page()
    page.goto((site / "book/index.html").as_uri())
    page.wait_for_function(
        "[...document.querySelectorAll('audio')].filter((a) => a.duration > 0.9).length == 3"
    )

    page.goto((site / "notebooks/bloch.html").as_uri())
    page.get_by_role("button", name="RY(π/4)").dblclick()
    assert page.locator(".widget output").inner_text().startswith("⟨X⟩ = 1.00")
    canvas = page.locator(".widget canvas")
    before = canvas.evaluate("(c) => c.toDataURL()")
    canvas.drag_to(canvas, target_position={"x": 40, "y": 60})
    assert canvas.evaluate("(c) => c.toDataURL()") != before

    page.goto((site / "notebooks/defences.html").as_uri())
    recovered, caption = page.locator(".widget img").last, page.locator(".widget output")
    before = recovered.get_attribute("src")
    page.get_by_label("Shots", exact=True).fill("0")
    assert "ε = 2,901" in caption.inner_text()  # 32 × 32 patches at ln 17 each
    assert recovered.get_attribute("src") != before
