"""The site as a whole: its links, its search, and finding one's way on a phone."""

import re
from functools import cache
from urllib.parse import unquote

from playwright.sync_api import expect


def test_the_wheel_runs_a_chapter_and_its_site_loads_nothing_remote(site):
    assert "\\toprule" in (site.parent / "claims.tex").read_text("utf-8")
    for page in site.glob("notebooks/*.html"):
        assert not re.search(
            r'<(script|link|img)[^>]+(src|href)="(https?:)?//', page.read_text("utf-8")
        )


def test_every_link_within_the_site_leads_somewhere(site):
    @cache
    def anchors(path):
        return set(re.findall(r'\bid="([^"]+)"', path.read_text("utf-8")))

    broken = []
    for page in [*site.glob("book/**/*.html"), *site.glob("notebooks/*.html")]:
        article = page.read_text("utf-8").partition("<article")[2].partition("</article>")[0]
        for file, anchor in re.findall(r'<a [^>]*href="(?!\w+:)([^"#]*)#?([^"]*)"', article):
            target = (page.parent / file).resolve() if file else page
            if not target.exists() or (anchor and unquote(anchor) not in anchors(target)):
                broken.append((page.name, file, anchor))
    assert not broken


def test_search_quotes_the_pages_that_it_finds(visit):
    tab = visit("search", query="?q=depolarising")
    expect(tab.locator("ul.search .context .highlighted").first).to_contain_text(
        "depolaris", ignore_case=True
    )


def test_on_a_phone_the_drawer_closes_and_a_figure_enlarges(visit):
    tab = visit("notebooks/bloch", 360)
    tab.locator(".secondary-toggle").click()
    tab.locator("dialog[open]").get_by_role("link", name="Limits").click()
    expect(tab.locator("dialog[open]")).to_have_count(0)
    expect(tab.locator("#limits h2")).to_be_in_viewport()

    small = tab.locator("figure[id] img").first
    tab.locator("figure[id] .enlarge").first.press("Enter")
    assert tab.locator("dialog[open] img").bounding_box()["width"] > small.bounding_box()["width"]
    tab.get_by_role("button", name="Close").click()
    expect(tab.locator("dialog[open]")).to_have_count(0)


def test_a_table_too_wide_for_a_phone_keeps_each_value_with_its_names(visit):
    tab = visit("book/references")
    tab.locator("article").evaluate(
        """(article) => article.insertAdjacentHTML("beforeend", `<div><table>
          <thead style="white-space: nowrap"><tr><th><th><th colspan=2>${"wide ".repeat(12)}
          <tr><th>view<th>by<th>ours<th>published
          <tbody><tr><th rowspan=2>lips<th>quanv<td>1<td>2<tr><th>dct<td><td>4</table></div>`)"""
    )
    row = tab.locator("article tbody tr").last
    for width, shown in (
        (360, ["lips", "dct", *["wide"] * 12, "published", "4"]),
        (1280, ["dct", "4"]),
    ):
        tab.set_viewport_size({"width": width, "height": 800})
        expect(row).to_have_text(" ".join(shown), use_inner_text=True)


def test_on_a_phone_no_table_squeezes_its_sentences_into_a_narrow_column(visit):
    cells = visit("book/errata", 360).locator("article td")
    widths = cells.evaluate_all(
        "(all) => all.filter((c) => c.innerText.length > 60).map((c) => c.clientWidth)"
    )
    assert widths and min(widths) > 200


def test_on_a_phone_each_claim_shows_its_verdict_its_evidence_and_its_command(site, visit):
    tab = visit("notebooks/claims", 360)
    claims = tab.locator(".claim")
    found = claims.evaluate_all(
        """(claims) => claims.map((claim) => [
          claim.querySelector(".verdict").getBoundingClientRect().right < innerWidth,
          claim.querySelector("a[href$='#results']") !== null,
          /qpkg/.test(document.querySelector(claim.querySelector("a[href^='#']").hash).innerText),
        ])"""
    )
    assert len(found) > 30 and all(map(all, found))
    outlines = tab.locator("table .verdict").evaluate_all(
        "(all) => all.map((v) => getComputedStyle(v)).map((s) => s.borderStyle + s.borderRadius)"
    )
    assert len(set(outlines)) == 5
    with tab.expect_download() as download:
        tab.get_by_role("link", name="claims.tex").click()
    assert download.value.path().read_text("utf-8") == (site.parent / "claims.tex").read_text(
        "utf-8"
    )
