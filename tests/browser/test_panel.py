"""The panel in real JupyterLab at 1280 x 720, under a base URL, as a user clicks through it."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser import lab
from tests.conftest import require
from tests.loading import TINY_MODEL

pytestmark = pytest.mark.alone

CELL = f"""import workbench as wb, workbench.studies.inference.study as s; s.TRAIN_SECONDS = 1
wb.Workbench(model={TINY_MODEL!r}, image_size=8, batch_size=30)"""
TABS = ("Code", "Diagnosis", "Timeline", "Utilisation", "Studies", "Inference", "Doctor", "Result")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    lab.write_notebook(made := tmp_path_factory.mktemp("lab"), CELL)
    return made


@pytest.fixture(scope="module")
def opened(folder):
    require(lab.find_browser(), "no browser: install chromium")
    with lab.jupyterlab(folder) as address, lab.browser_page() as page:
        yield lab.PanelPage(page, address)


@pytest.fixture
def panel(opened):
    """With `cache` as its one toggle, which is measured once for all tests."""
    if not opened.history.count():
        opened.control("cache").click()
    opened.wait_for_history(1)
    yield opened
    expect(opened.button("Stop")).to_be_hidden()
    for rows in range(opened.history.count() - 1, 0, -1):
        opened.button("Undo").click()
        opened.wait_for_history(rows)


def test_the_job_is_diagnosed_and_its_code_shown_before_any_toggle(opened):
    expect(opened.verdict).to_contain_text("-bound")
    expect(opened.root.locator(".wb-suggested").first).to_contain_text("Try next")
    expect(opened.tab("Code")).to_contain_text("def make_dataset")
    expect(opened.tab("Result").get_by_role("img")).to_be_visible()


def test_a_click_gives_a_verdict_charts_and_code(panel):
    expect(panel.verdict).to_contain_text(re.compile(r"▲ cache: [\d.]+x faster \([\d.]+ to"))
    expect(panel.control("cache value").locator("option:checked")).to_have_text("on")
    expect(panel.root.locator(".wb-status")).not_to_contain_text("…")
    expect(panel.tab("Code").locator(".wb-added", has_text=".cache()").first).to_be_visible()
    expect(panel.tab("Diagnosis")).to_contain_text("-bound")
    expect(panel.tab("Timeline")).to_contain_text("that the verdict rests on")
    expect(panel.tab("Utilisation").get_by_role("img")).to_be_visible()
    expect(panel.tab("Doctor")).to_contain_text("CPU instructions")
    expect(panel.tab("Result").get_by_role("img", name="Throughput and")).to_be_visible()
    for back in ("Undo", "Reset"):
        panel.button(back).click()
        expect(panel.control("cache")).not_to_be_checked()
        expect(panel.verdict).not_to_contain_text("faster")
        panel.button("Redo").click()
        expect(panel.control("cache")).to_be_checked()
    assert panel.page.locator('[data-mime-type$="stderr"]').count() == 0


def test_everything_is_in_reach_of_a_small_screen_and_a_keyboard(panel):
    expect(panel.page.locator(".jp-FileBrowser")).to_be_visible()
    is_whole = "e => e.scrollWidth <= e.clientWidth"
    assert all(tab.evaluate(is_whole) for tab in panel.root.locator(".lm-TabBar-tabLabel").all())
    expect(panel.control("tf32")).to_be_hidden()
    panel.fold("Not for this job").focus()
    panel.page.keyboard.press("Space")
    expect(panel.control("tf32")).to_be_disabled()
    reason = panel.root.get_by_text("It needs a GPU").last
    reason.scroll_into_view_if_needed()
    for part in (reason, panel.verdict, panel.button("Measure longer")):
        expect(part).to_be_in_viewport()
    panel.fold("Not for this job").press("Enter")
    expect(panel.control("tf32")).to_be_hidden()


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_every_tab_passes_the_accessibility_rules(panel, theme):
    panel.page.emulate_media(color_scheme=theme)
    light = str(theme == "light").lower()
    expect(panel.page.locator("body")).to_have_attribute("data-jp-theme-light", light)
    expect(panel.page.locator("#jupyterlab-splash")).to_have_count(0)
    for title in TABS:
        expect(panel.tab(title)).not_to_be_empty()
        assert panel.violations() == [], title
    assert panel.control("cache value").evaluate("e => getComputedStyle(e).appearance") == "auto"


def test_a_bad_value_is_refused_as_text_and_undo_takes_back_only_the_running_tick(panel):
    panel.enter("learning_rate", "0.011")
    expect(panel.verdict).to_contain_text("so far")
    expect(panel.tab("Result")).to_contain_text("still without learning_rate")
    panel.enter("batch_size", "<b>big</b>")
    expect(panel.verdict).to_contain_text("Received: '<b>big</b>'")
    expect(panel.control("batch_size")).to_have_value("30")
    expect(panel.control("learning_rate")).to_have_value("0.011")
    panel.button("Undo").click()
    expect(panel.control("learning_rate")).to_have_value("0.01")
    panel.wait_for_history(1)
    expect(panel.control("cache")).to_be_checked()


def test_a_burst_is_one_toggle_and_the_total_is_measured_after_an_early_stop(panel):
    burst = "boxes => boxes.forEach(box => box.click())"
    knobs = ("tfrecords", "prefetch", "tfrecords", "data_defaults")
    panel.page.evaluate(burst, [panel.control(knob).element_handle() for knob in knobs])
    expect(panel.verdict).to_contain_text("so far")
    panel.button("Stop").click()
    panel.wait_for_history(2)
    cells = panel.history.first.locator("td")
    expect(cells.first).to_have_text("prefetch, data_defaults")
    expect(cells.last).to_have_text(re.compile("^about |^not measured$"))
    panel.button("Measure the total").click()
    expect(cells.last).to_have_text(re.compile(r"^[\d.]+x \([\d.]+ to"))
    expect(panel.root.get_by_role("img", name="across the toggles")).to_be_attached()


def test_the_notebook_stays_usable(panel):
    panel.button("Measure longer").click()
    expect(panel.button("Stop")).to_be_visible()
    panel.page.locator(".jp-CodeCell .cm-content").first.click()
    for key in ("Escape", "b", "Enter"):
        panel.page.keyboard.press(key)
    expect(panel.page.locator(".jp-CodeCell.jp-mod-active .cm-content")).to_have_text("")
    panel.page.keyboard.insert_text("6 * 7")
    panel.page.keyboard.press("Control+Enter")
    expect(panel.page.locator(".jp-OutputArea-output").last).to_have_text("42")
    panel.button("Stop").click()


def test_tensorboard_lists_the_run_behind_the_proxy(panel):
    panel.tab("Timeline")
    panel.button("Open in TensorBoard").click()
    link = panel.root.get_by_role("link", name="TensorBoard")
    assert link.get_attribute("href").startswith(f"{lab.BASE_URL}proxy/")
    with panel.page.context.expect_page() as opening:
        link.click()
    profile_tab = opening.value.frame_locator("iframe").first
    expect(profile_tab.get_by_text(re.compile(r"\d{8}-\d{6}-cache")).first).to_be_visible()
    opening.value.close()


def test_studies_are_not_ended_by_other_clicks_and_are_all_kept_and_labelled(panel):
    panel.enter("batch_size", "4")
    panel.wait_for_history(2)
    panel.button("Race it").click()
    expect(panel.root).to_contain_text("Racing: seed 2 of 3")
    panel.button("Stop").click()
    expect(panel.verdict).to_contain_text("unfinished")
    panel.button("Tune").click()
    expect(panel.root).to_contain_text("Tuning: ")
    panel.tab("Code")
    panel.button("Export").click()
    expect(panel.root).to_contain_text("Next: Export")
    expect(panel.verdict).to_contain_text("Tuning…")
    panel.button("Stop").click()
    panel.button("Copy").click()
    expect(panel.button("Copied")).to_be_visible()
    with panel.page.expect_download() as download:
        panel.root.get_by_role("link", name="Download").click()
    assert "def make_dataset" in download.value.path().read_text()
    page = panel.tab("Studies")
    expect(page.get_by_label("Show").locator("option")).to_have_count(2)
    expect(page).not_to_contain_text("as they are now")
    panel.button("Undo").click()
    expect(page).to_contain_text("Not for the knobs as they are now")
    assert "interleave" not in page.get_by_label("Sweep over").inner_text()  # it needs tfrecords


def test_inference_saves_the_variant_just_set_and_keeps_earlier_tables(panel):
    page = panel.tab("Inference")
    panel.control("runtime").select_option("keras")  # which is slower than the original
    expect(page.get_by_role("row", name="keras")).to_contain_text("%")
    panel.button("Save").click()
    expect(panel.verdict).to_contain_text(re.compile("Saved model.* the variant keras"))
    page.get_by_label("At batch").fill("8")
    panel.control("quantize").click()
    expect(page.get_by_role("row", name="litert int8")).to_contain_text("%")
    page.get_by_label("Show").select_option(label="1. Variants at batch 32")
    expect(page.get_by_role("row", name="keras")).to_be_visible()


def test_a_panel_without_its_kernel_says_so_and_the_study_is_resumed(panel, folder):
    panel.tab("Studies")
    for label, said in (("Save", "study.json"), ("Report", "study.html")):
        panel.button(label).click()
        expect(panel.verdict).to_contain_text(said)
    assert "What it gained" in (folder / "notebooks" / "study.html").read_text()
    panel.page.get_by_role("button", name="Restart the kernel", exact=True).click()
    panel.page.get_by_role("button", name="Confirm Kernel Restart").click()
    is_marked = "e => getComputedStyle(e, '::before').content.includes('kernel is gone')"
    panel.page.wait_for_function(is_marked, arg=panel.root.element_handle())
    panel.page.get_by_text("Python 3 (ipykernel) | Idle").wait_for()
    panel.run_cell()
    panel.button("Resume").click()
    expect(panel.control("cache")).to_be_checked()
    expect(panel.history).to_contain_text("faster")
    expect(panel.tab("Timeline").get_by_role("img")).to_be_visible()
    expect(panel.tab("Utilisation").get_by_role("img")).to_be_visible()
