"""The reports, as the command line writes them and Chromium shows them."""

import shutil
from pathlib import Path

import pytest

from snitch_backend.cli import main
from snitch_backend.html import profile

playwright = pytest.importorskip("playwright.sync_api")

MLP = Path(__file__).parents[2] / "corpus/models/mlp_f64/model.mlir"
ODD_NAME = "</script><img src=x onerror=alert(1)>"
ODD = f'func.func @"{ODD_NAME}"(%x: f64) -> f64 {{ return %x : f64 }} // <b>bold</b>'
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def show(browser, tmp_path):
    """Runs `snitchc` with the page's path last, and opens it. It must load nothing, cleanly."""
    page, faults, path = browser.new_page(), [], tmp_path / "page.html"
    page.on("pageerror", faults.append)
    page.on("console", faults.append)
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request))

    def open_page(*arguments):
        assert main([*map(str, arguments), str(path)]) == 0
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert faults == []


def column(page, selector, index):
    return page.locator(f"{selector} tbody tr:visible td:nth-child({index})").all_inner_texts()


def integers(texts):
    return [int(text.replace(",", "")) for text in texts]


def test_profile(show, capsys):
    page = show("run", MLP, "--report")
    shown = page.locator("dd").first.inner_text()
    assert f" {shown}\n" in capsys.readouterr().out
    (cycles,) = integers([shown])
    assert page.locator("#roofline circle").count() == len(column(page, "#dispatches", 1)) == 3
    assert page.locator("#tcdm .map span").count() > 0
    by_cause = page.locator("#stalls tbody tr").first.locator(".number").all_inner_texts()
    assert sum(integers(by_cause)) == pytest.approx(cycles, abs=10)

    canvas, readout = page.locator("canvas"), page.locator(".readout")
    box = canvas.bounding_box()
    canvas.hover(position={"x": box["width"] / 2, "y": 10})
    assert readout.inner_text().startswith("dispatches: dispatch_")
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] + 5, box["y"] + 10)
    page.mouse.up()
    first, last = integers(readout.inner_text().split()[1::2])
    assert cycles / 3 < first < cycles / 2 and last == cycles
    canvas.dblclick()
    assert readout.inner_text() == f"Cycles 0 to {shown}"

    link = page.locator("#dispatches a").last
    link.click()
    assert "linalg." in page.locator("#source .chosen").inner_text()
    assert page.locator("#assembly .chosen").inner_text() == f"{link.inner_text()}:"
    playwright.expect(page.locator("#assembly .chosen")).to_be_in_viewport()
    assert "frep.o" in page.locator("#assembly").inner_text()

    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 400


def test_names_stay_text_in_a_profile_without_dispatches(show, tmp_path):
    (tmp_path / "odd.mlir").write_text(ODD)
    page = show("run", tmp_path / "odd.mlir", "--report")
    assert page.locator("h1").inner_text() == f"Profile of {ODD_NAME}"
    assert ODD in page.locator("#source").inner_text()
    assert page.locator("img, b").count() == 0


def test_profile_of_an_elf(show, tmp_path):
    assert main(["compile", str(MLP), "-o", str(tmp_path / "a.elf")]) == 0
    page = show("run", tmp_path / "a.elf", "--report")
    page.locator("#dispatches a").first.click()
    assert page.locator(".chosen").count() == 1


def test_a_long_track_is_coarsened_and_keeps_its_extent():
    spans = [(3 * n, 3 * n + 2, f"frep {n % 5}") for n in range(3 * profile.MOST_SPANS_PER_TRACK)]
    coarse = profile._coarsened(spans)
    assert profile.MOST_SPANS_PER_TRACK // 4 < len(coarse) <= profile.MOST_SPANS_PER_TRACK
    assert (coarse[0][0], coarse[-1][1]) == (spans[0][0], spans[-1][1])


def test_support_matrix(show, tmp_path):
    (tmp_path / "odd.mlir").write_text(ODD)
    (tmp_path / "broken.mlir").write_text("func.func <b>")
    shutil.copy(MLP, tmp_path)
    page = show("support", tmp_path, "--format", "html", "-o")
    assert column(page, "", 3) == ["stopped in read", "right", "right"]
    assert column(page, "", 2)[-1] == ODD_NAME
    for _ in range(2):
        page.get_by_role("button", name="Cycles").click()
    assert column(page, "", 1) == ["model.mlir", "odd.mlir", "broken.mlir"]
    page.get_by_label("Filter").fill("STOPPED")
    assert column(page, "", 1) == ["broken.mlir"]
