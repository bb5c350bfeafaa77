"""The page of `graph`, in a real browser."""

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from ptr import build_graph

MARKUP = '</script><img src=x onerror="document.title=1"><!--(['


def make_triple(index):
    subject, object_ = f"Firm{index % 500:03}", f"Town{index // 10:03}"
    return {
        "id": f"d{index}",
        "subject": {"text": subject, "type": "ORG"},
        "object": {"text": object_, "type": "LOC"},
        "relation": f"r{index % 4}",
        "score": index % 100 / 100,
        "evidence": [f"{subject} moved to {object_}, unlike {subject}9."],
    }


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens the page of some triples, and returns a function from a CSS selector to texts."""

    def get_texts(selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return browser.execute_script(script, selector)

    def open_page(triples):
        build_graph(triples).save(tmp_path / "graph.html")
        browser.get_log("browser")
        browser.get((tmp_path / "graph.html").as_uri())
        return get_texts

    yield open_page
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def test_2000_edges_can_be_searched_filtered_and_read(open_page, browser):
    get_texts = open_page(map(make_triple, range(2000)))

    def find(selector):
        return browser.find_element("css selector", selector)

    assert get_texts("#summary") == ["2,000 of 2,000 facts"]
    assert (len(get_texts("#rows tr")), len(get_texts(".edge"))) == (200, 50)
    find("#more").click()
    assert len(get_texts("#rows tr")) == 400

    find("#search").send_keys("TOWN012")
    assert get_texts("#summary") == ["10 of 2,000 facts"]
    Select(find("#relation")).select_by_value("r1")
    assert get_texts("#rows td:first-child") == ["Firm129", "Firm125", "Firm121"]
    find("#score").send_keys(Keys.PAGE_UP * 2, Keys.RIGHT * 5)
    assert get_texts("#rows td:last-child") == ["0.29", "0.25"]

    find("#rows tr").click()
    assert get_texts("#evidence p") == ["Firm129 moved to Town012, unlike Firm1299. d129"]
    assert get_texts("#evidence p mark") == ["Firm129", "Town012"]
    ActionChains(browser).click(find(".edge:not(.selected) text")).perform()
    assert get_texts("#evidence p mark") == ["Firm125", "Town012"]

    wait_until = WebDriverWait(browser, 30, poll_frequency=0.05).until
    find("#evidence .subject a").click()
    wait_until(lambda _: get_texts("#entity strong") == ["Firm125"])
    assert sorted(get_texts("#rows td:nth-child(3)")) == [f"Town{12 + 50 * i:03}" for i in range(4)]
    browser.back()
    wait_until(lambda _: get_texts("#summary") == ["380 of 2,000 facts"])


def test_markup_stays_text(open_page, browser):
    mention = {"text": MARKUP, "type": MARKUP}
    triple = {"id": MARKUP, "subject": mention, "object": mention, "relation": MARKUP}
    get_texts = open_page([triple | {"evidence": f"看{MARKUP}"}])
    browser.find_element("css selector", "#rows tr").send_keys(Keys.ENTER)
    assert get_texts("#rows td") == [MARKUP, MARKUP, MARKUP, "1", ""]
    assert get_texts("#evidence p mark, #evidence bdi") == [MARKUP, MARKUP]
    assert (browser.title, get_texts("img")) == ("Graph of facts", [])


def test_empty_graph_has_a_page(open_page):
    assert open_page([])("#summary") == ["0 of 0 facts"]
