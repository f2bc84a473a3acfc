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
    page = browser.new_page()
    trouble = []
    page.on("pageerror", trouble.append)
    page.on("console", trouble.append)

    def refuse_other_files(request):
        if not request.url.endswith(".html"):
            trouble.append(request)

    page.on("request", refuse_other_files)

    def show(hosts, **options):
        report = write(tmp_path / "report.html", hosts, **options)
        page.goto((tmp_path / "report.html").as_uri())
        return page, report

    yield show
    page.close()
    assert trouble == []


def test_a_thousand_hosts_with_filters_and_paging(show):
    page, report = show(journals(1000))
    rows = page.locator("#faults tr")
    hosts = page.locator("#map .host")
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
    hosts[EVIL] = hosts.pop("gpu-0")
    hosts[EVIL]["faults"][0].update(campaign=EVIL, values={EVIL: 1})
    hosts["gone"] = {"msg": EVIL}
    page, _ = show(hosts, title=EVIL)
    assert (page.title(), page.locator("img").count()) == (EVIL, 0)
    for place in ("#title", "#gaps", "#map", "#timeline", "#faults"):
        assert EVIL in page.locator(place).text_content()


def test_a_fleet_with_no_faults(show):
    page, _ = show(journals(3, "1s"))
    assert page.locator("#summary").inner_text().startswith("0 faults on 0 of 3 hosts")
