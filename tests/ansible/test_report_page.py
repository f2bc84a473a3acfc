"""The report's page, in Chromium."""

import pytest

from support.report import browser_page, journals, write

pytestmark = pytest.mark.xdist_group("browser")
EVIL = "</script><img src=x onerror=document.title='run'><!-- $js {{ x }}"


@pytest.fixture(scope="module")
def browser():
    with browser_page() as page:
        yield page.context


@pytest.fixture
def show(browser, tmp_path):
    page, trouble = browser.new_page(), []
    page.on("pageerror", trouble.append)
    page.on("console", trouble.append)
    page.on("request", lambda request: request.url.endswith(".html") or trouble.append(request))

    def show(hosts, **how):
        report = write(tmp_path / "report.html", hosts, **how)
        page.goto((tmp_path / "report.html").as_uri())
        return page, report

    yield show
    page.close()
    assert trouble == []


def test_a_thousand_hosts_with_filters_and_paging(show):
    page, report = show(journals(1000))
    rows, hosts = page.locator("#faults tr"), page.locator("#map .host")
    assert (hosts.count(), page.locator("#map .cell").count(), rows.count()) == (1000, 8000, 100)
    page.locator("button.more").last.click()
    assert rows.count() == 200
    page.select_option("#kind", "overheat")
    page.check("#affected")
    hot = [fault for fault in report["faults"] if fault["fault"] == "overheat"]
    assert rows.count() == page.locator("#timeline .bar").count() == len(hot)
    assert hosts.count() == len({fault["host"] for fault in hot})
    page.get_by_title(hot[0]["host"], exact=True).click()
    assert hosts.all_inner_texts() == [hot[0]["host"]]
    gpu = hosts.locator(".cell").nth(hot[0]["gpu"])
    assert "overheat" in gpu.get_attribute("title")


def test_users_text_stays_text(show):
    hosts = journals(2, "3000d")
    hosts[EVIL] = own = hosts.pop("gpu-0")
    own["faults"][0].update(campaign=EVIL, values={EVIL: 1})
    hosts["gone"] = {"msg": EVIL}
    page, _ = show(hosts, title=EVIL)
    assert (page.title(), page.locator("img").count()) == (EVIL, 0)
    for place in ("#title", "#gaps", "#map", "#timeline", "#faults"):
        assert EVIL in page.locator(place).text_content()


def test_a_fleet_with_no_faults(show):
    page, _ = show(journals(3, "1s"))
    assert page.locator("#summary").inner_text().startswith("0 faults on 0 of 3 hosts")
