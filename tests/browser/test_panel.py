"""The notebook in real JupyterLab, under a base URL, as a user clicks through it."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.lab import BASE_URL, PanelPage, browser_page, find_browser, jupyterlab
from tests.conftest import require

pytestmark = pytest.mark.alone


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    require(find_browser(), "no browser: install chromium")
    with jupyterlab(tmp_path_factory.mktemp("lab")) as address, browser_page() as page:
        yield PanelPage(page, address)


@pytest.fixture
def panel(opened):
    if opened.history.count():
        opened.button("Reset").click()
    opened.wait_for_history(0)
    return opened


def test_a_click_gives_a_verdict_charts_and_code(panel):
    panel.control("cache").click()
    expect(panel.verdict).to_contain_text(re.compile(r"▲ cache: [\d.]+x faster \([\d.]+ to"))
    panel.wait_for_history(1)
    expect(
        panel.tab("Result").get_by_role("img", name="Throughput and utilisation")
    ).to_be_visible()
    expect(panel.tab("Code").locator(".wb-added", has_text=".cache()")).to_be_visible()
    expect(panel.tab("Diagnosis")).to_contain_text("-bound")
    expect(panel.tab("Timeline")).to_contain_text("Top operations")
    expect(panel.tab("Utilisation").get_by_role("img")).to_be_visible()
    expect(panel.tab("Doctor")).to_contain_text("CPU instructions")
    expect(panel.root.locator(".wb-suggested").first).to_contain_text("Try next")
    panel.tab("Result")
    panel.button("Undo").click()
    expect(panel.control("cache")).not_to_be_checked()
    assert panel.page.locator('[data-mime-type$="stderr"]').count() == 0


def test_a_burst_of_clicks_measures_the_last_state(panel):
    burst = "boxes => boxes.forEach(box => box.click())"
    knobs = ("tfrecords", "prefetch", "tfrecords", "cache")
    panel.page.evaluate(burst, [panel.control(knob).element_handle() for knob in knobs])
    panel.wait_for_history(1)
    expect(panel.history.first.locator("td").first).to_have_text("prefetch, cache")


def test_the_notebook_stays_usable_and_stop_and_measure_longer_work(panel):
    panel.enter("learning_rate", "0.011")
    expect(panel.verdict).to_contain_text("so far")
    panel.button("Stop").click()
    panel.wait_for_history(1)
    panel.button("Measure longer").click()
    expect(panel.button("Stop")).to_be_visible()
    panel.page.locator(".jp-CodeCell .cm-content").first.click()
    for key in ("Escape", "b", "Enter"):
        panel.page.keyboard.press(key)
    expect(panel.page.locator(".jp-CodeCell.jp-mod-active .cm-content")).to_have_text("")
    panel.page.keyboard.insert_text("6 * 7")
    panel.page.keyboard.press("Control+Enter")
    expect(panel.page.locator(".jp-OutputArea-output").last).to_have_text("42")
    panel.button("Undo").click()
    panel.wait_for_history(0)


def test_a_bad_value_is_refused_as_text_and_put_back(panel):
    panel.enter("learning_rate", "<b>fast</b>")
    expect(panel.verdict).to_contain_text("a number above 0. Received: '<b>fast</b>'")
    expect(panel.control("learning_rate")).to_have_value("0.01")


def test_tensorboard_lists_the_run_behind_the_proxy(panel):
    panel.control("cache").click()
    panel.wait_for_history(1)
    panel.tab("Timeline")
    panel.button("Open in TensorBoard").click()
    link = panel.root.get_by_role("link", name="TensorBoard")
    assert link.get_attribute("href").startswith(f"{BASE_URL}proxy/")
    with panel.page.context.expect_page() as opening:
        link.click()
    profile_tab = opening.value.frame_locator("iframe").first
    expect(profile_tab.get_by_text(re.compile(r"\d{8}-\d{6}-cache")).first).to_be_visible()
    opening.value.close()


def test_the_other_knobs_are_folded_away_and_say_what_they_need(panel):
    expect(panel.control("interleave")).to_be_hidden()
    panel.root.get_by_text("Reading and decoding").click()
    panel.control("interleave").click()
    expect(panel.verdict).to_contain_text("needs tfrecords=True")
    expect(panel.control("interleave")).not_to_be_checked()
    panel.root.get_by_text("GPU settings").click()
    expect(panel.control("tf32")).to_be_disabled()
    expect(panel.root.get_by_text("It needs a GPU").last).to_be_attached()
    panel.root.get_by_text("GPU settings").click()


def test_a_knob_that_changes_learning_offers_a_race(panel):
    expect(panel.button("Race it")).to_be_hidden()
    panel.enter("batch_size", "4")
    panel.wait_for_history(1)
    panel.button("Race it").click()
    expect(panel.root).to_contain_text("Racing: seed 1 of 3")
    panel.button("Stop").click()
    expect(panel.tab("Studies")).to_contain_text("batch_size=4")


def test_tune_gives_the_best_so_far_on_stop(panel):
    panel.button("Tune").click()
    expect(panel.root).to_contain_text("Tuning: cache")
    expect(panel.root).not_to_contain_text("Tuning: cache")
    panel.button("Stop").click()
    panel.wait_for_history(1)
    expect(panel.control("cache")).to_be_checked()
    expect(panel.tab("Studies")).to_contain_text("best so far")
    expect(panel.tab("Studies").get_by_role("img")).to_be_visible()


def test_export_offers_copy_and_download(panel):
    panel.tab("Code")
    panel.button("Export").click()
    panel.button("Copy").click()
    expect(panel.button("Copied")).to_be_visible()
    with panel.page.expect_download() as download:
        panel.root.get_by_role("link", name="Download").click()
    assert "def make_dataset" in download.value.path().read_text()


def test_an_inference_toggle_adds_a_variant_that_can_be_saved(panel):
    page = panel.tab("Inference")
    panel.control("quantize").click()
    expect(page.get_by_role("row", name="litert int8")).to_contain_text("%")
    expect(panel.control("runtime").locator("option:checked")).to_have_text("litert")
    expect(page.get_by_role("img")).to_be_visible()
    panel.control("Variant").select_option("litert int8")
    panel.button("Save").click()
    expect(panel.verdict).to_contain_text("Saved model.tflite and model_predict.py")
