"""Runs `$BENCH --report` on small documents, and reads the page that it writes."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from collections.abc import Sequence
from html.parser import HTMLParser
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder

Json = dict[str, Any]


def row(size: int, median: float, collective: str = "allreduce", **fields: Any) -> Json:
    call = {"collective": collective, "bytes": size, "count": size // 4, "algorithm": "ring"}
    times = {"median_us": median, "p99_us": 3 * median, "mean_us": 2 * median}
    return {**call, **times, "in_place": True, "busbw_gb_s": size / 1000, "wrong": 0, **fields}


def sweep(*results: Json, **fields: Any) -> Json:
    """Without `fields`, it has only what release 0.1.0 wrote."""
    library = {"name": "gloo_rocm", "version": "0.1.0"}
    settings = {"ranks": 2, "transport": "auto", "factor": None}
    start = {"version": 1, "library": library, "host": "first", "gpu": None, "gloo": None}
    return {**start, "settings": settings, "results": list(results), **fields}


def links(names: Sequence[str], slow: Sequence[tuple[int, int]] = (), **fields: Any) -> Json:
    """Each host has two ranks. A link carries 10 GB/s, or 1 GB/s if it is `slow`."""
    ends = range(len(names))
    matrices = {
        key: [[None if a == b else bad if (a, b) in slow else good for b in ends] for a in ends]
        for key, good, bad in [("bandwidth_gb_s", 10, 1), ("latency_us", 20, 21)]
    }
    findings = [
        {"kind": "link", "from": 2 * a, "to": 2 * b, "text": f"{names[a]} to {names[b]} is slow"}
        for a, b in slow
    ]
    measured = {"bytes": 4096, "ranks": [2 * i for i in ends], "findings": findings}
    hosts = [{"name": name, "ranks": [2 * i, 2 * i + 1]} for i, name in enumerate(names)]
    return sweep(hosts=hosts, links={**measured, **matrices, **fields})


class Parser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.builder = TreeBuilder()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.builder.start(tag, {key: value or "" for key, value in attrs})
        if tag == "meta":
            self.builder.end(tag)

    def handle_endtag(self, tag: str) -> None:
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data: str) -> None:
        self.builder.data(data)


def texts(parent: Element, path: str) -> list[str]:
    return ["".join(element.itertext()) for element in parent.iterfind(f".//{path}")]


def lines(parent: Element) -> list[str]:
    return ["|".join(texts(line, "td")) for line in parent.iterfind(".//tr[td]")]


def curves(figure: Element) -> list[list[tuple[float, float]]]:
    numbers = [[float(n) for n in c.attrib["points"].split()] for c in figure.iter("polyline")]
    return [list(zip(each[::2], each[1::2], strict=True)) for each in numbers]


class ReportTest(unittest.TestCase):
    def setUp(self) -> None:
        self.directory = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.directory)
        self.output = self.directory / "page.html"

    def report(self, *files: str, code: int = 0) -> str:
        command = [os.environ["BENCH"], "--report", *files]
        done = subprocess.run(command, cwd=self.directory, capture_output=True, check=False)
        self.assertEqual(done.returncode, code, done.stderr)
        return done.stderr.decode()

    def write(self, name: str, run: Json | str) -> str:
        text = run if isinstance(run, str) else json.dumps(run)
        (self.directory / name).write_bytes(text.encode())
        return name

    def page(self, *runs: Json | str, name: str = "run") -> Element:
        self.report("page.html", *(self.write(f"{name}{i}", run) for i, run in enumerate(runs, 1)))
        parser = Parser()
        parser.feed(self.output.read_bytes().decode())
        return parser.builder.close()

    def test_a_file_of_the_first_release_loads_whole(self) -> None:
        page = self.page(sweep(row(8, 0.5), row(4096, 1234.5, in_flight=4, wrong=None)))
        settings = "ranks=2, transport=auto"
        summary = ["gloo_rocm 0.1.0", "first (rank 0)", settings, "right in 1 of 2 rows"]
        self.assertEqual(texts(page, "dd"), summary)
        small = "8 B|ring|0.500|1.50|1.00|0.00800|0"
        large = "4 KiB|ring, 4 in flight|1234|3704|2469|4.10|not checked"
        self.assertEqual(lines(page), [small, large])

    def test_a_byte_order_mark_line_ends_and_unknown_fields_change_nothing(self) -> None:
        self.page(sweep(row(8, 1)))
        plain = self.output.read_bytes()
        text = json.dumps(sweep(row(8, 1, later=[1])), indent=2).replace("\n", "\r\n")
        self.page("\ufeff" + text.replace("{", '{"deep":' + "[" * 50000 + "]" * 50000 + ",", 1))
        self.assertEqual(self.output.read_bytes(), plain)

    def test_rows_name_the_slowest_rank_and_wrong_elements_come_first(self) -> None:
        ranks = [{"mean_us": mean} for mean in (7, 6, 9, 10)]
        hosts = [{"name": "b", "ranks": [0, 1, 3]}, {"name": "a", "ranks": [2]}]
        result = row(8, 5, slowest_rank=3, ranks=ranks, wrong=12)
        page = self.page(sweep(result, hosts=hosts, date="2027-01-05T18:00:00Z"))
        self.assertEqual(lines(page), ["8 B|ring|5.00|15.0|10.0|6.00|0.00800|3|b|12"])
        self.assertEqual(texts(page, "body/p"), ["Run 1 (run1) computed wrong elements."])
        self.assertEqual(texts(page, "dd")[0], "2027-01-05T18:00:00Z")
        self.assertIn("b (0\N{EN DASH}1, 3), a (2)", texts(page, "dd"))

    def test_curves_share_logarithmic_axes(self) -> None:
        page = self.page(sweep(row(1024, 100), row(4, 1), row(64, 10)), sweep(row(64, 100)))
        time = next(page.iter("figure"))
        (left, middle, right), (other,) = curves(time)
        for axis in (0, 1):
            self.assertAlmostEqual(middle[axis], (left[axis] + right[axis]) / 2, delta=0.2)
        self.assertTrue(left[0] < right[0] and left[1] > right[1])
        self.assertEqual(other, (middle[0], right[1]))
        ticks = {text.text: float(text.attrib["y"]) for text in time.iter("text")}
        self.assertEqual((ticks["1"], ticks["100"]), (left[1], right[1]))
        self.assertIn("Run 2, 64 B: 0.0640 GB/s (ring)", texts(page, "title"))

    def test_zeros_single_sizes_and_extremes_stay_inside_the_chart(self) -> None:
        extremes = [row(0, 1e-300, "gather"), row(2**40, 1e14, "gather")]
        page = self.page(sweep(row(0, 2, "barrier"), row(8, 0, busbw_gb_s=None), *extremes))
        captions = ["Median time in µs", "Mean time in µs", "Bus bandwidth in GB/s"]
        self.assertEqual(texts(page, "figcaption"), captions)
        points = [point for figure in page.iter("figure") for point in curves(figure)[0]]
        self.assertEqual([0 < x < 480 and 0 < y < 270 for x, y in points], [True] * 4)

    def test_a_comparison_lists_changes_and_not_noise(self) -> None:
        before = sweep(*(row(size, 10) for size in range(1, 7)), row(7, 0.1), row(8, 1, "reduce"))
        after = sweep(
            *(row(1, 20), row(2, 5), row(3, 11), row(4, 10, algorithm="tree")),
            *(row(5, 10, mean_us=60), row(7, 0.14), row(8, 2, "reduce", mean_us=6), row(9, 4)),
            library={"name": "mpi", "version": "4.1"},
            settings={"ranks": 2, "transport": "tcp", "graph": False},
        )
        comparison = next(self.page(before, after).iter("section"))
        setup, changed, every = (
            [line.replace("\N{MULTIPLICATION SIGN}", "x") for line in lines(table)]
            for table in comparison.iter("table")
        )
        self.assertEqual(setup, ["library|gloo_rocm 0.1.0|mpi 4.1", "transport|auto|tcp"])
        expected = [
            "allreduce|1 B|median|10.0|20.0|2.00x|▲ slower|ring",
            "allreduce|2 B|median|10.0|5.00|0.500x|▼ faster|ring",
            "allreduce|4 B|median|10.0|10.0|1.00x||ring → tree",
            "reduce|8 B|mean|2.00|6.00|3.00x|▲ slower|ring",
        ]
        self.assertEqual(changed, expected)
        self.assertIn(
            "allreduce|5 B|median|10.0|10.0|1.00x|unclear: median 1.00x, mean 3.00x|ring", every
        )
        self.assertIn("allreduce|6 B|median|10.0|||only in run 1|ring", every)
        self.assertIn("allreduce|9 B|median||4.00||only in run 2|ring", every)
        counts = "Rows: 2 slower, 1 faster, 3 unchanged, 1 unclear, 2 in one run only."
        self.assertIn(counts, texts(comparison, "p"))

    def test_each_run_is_compared_with_the_first_of_its_kind(self) -> None:
        page = self.page(sweep(), links("ab"), sweep(), links("ab"), sweep())
        pairs = re.findall(r"from run (\d) to run (\d)", " ".join(texts(page, "h2")))
        self.assertEqual(pairs, [("1", "3"), ("2", "4"), ("1", "5")])

    def test_a_heat_map_has_senders_as_rows_and_shades_only_the_slow_direction(self) -> None:
        page = self.page(links("abc", [(0, 2)]))
        bandwidth, latency = page.iter("figure")
        (slow,) = bandwidth.iterfind(".//g[@class='shade5']")
        self.assertEqual(texts(slow, "title"), ["a → c: 1.00 GB/s"])
        self.assertEqual(slow[1].attrib["d"], "M112 0h55v55h-55z")
        self.assertEqual(texts(bandwidth, "g[@class='shade1']/text"), ["10.0"] * 5)
        self.assertEqual(len(texts(latency, "g[@class='shade1']")), 6)
        self.assertEqual(texts(page, "li"), ["a to c is slow"])

    def test_a_large_heat_map_stays_small_and_keeps_its_slow_link(self) -> None:
        page = self.page(links([f"node{i}" for i in range(100)], [(97, 3)]))
        self.assertEqual(texts(page, "g/title"), ["node97 → node3: 1.00 GB/s"])
        (even,) = next(page.iter("figure")).iterfind(".//path[@class='shade1']")
        area = sum(int(w) * int(h) for w, h in re.findall(r"h(\d+)v(\d+)", even.attrib["d"]))
        self.assertEqual(area, (100 * 99 - 1) * 9 * 9)
        self.assertLess(self.output.stat().st_size, 100_000)

    def test_links_are_matched_by_host_name_and_otherwise_by_rank(self) -> None:
        before = links("abcd", [(0, 1), (1, 2), (3, 0)])
        page = self.page(before, links("cbae", [(2, 1), (0, 2)]), links("wxyz", [(0, 1), (3, 0)]))
        by_name, by_rank, *_ = page.iter("section")
        findings = ["New: c to a", "Gone: b to c", "Not measured again: d to a"]
        self.assertEqual(texts(by_name, "li"), [f"{each} is slow" for each in findings])
        self.assertEqual(
            [line.split("|")[:3] for line in lines(by_name)],
            [
                ["hosts in this run only", "d", "e"],
                ["c → a", "10.0", "1.00"],
                ["b → c", "1.00", "10.0"],
            ],
        )
        self.assertEqual(texts(by_rank, "li"), ["Gone: b to c is slow"])
        self.assertRegex(lines(by_rank)[-1], r"x → y\|1.00\|10.0\|.*faster")

    def test_every_string_stays_text(self) -> None:
        def pages(text: str) -> Element:
            result = row(8, 1, text, algorithm=text, slowest_rank=0, wrong=1)
            about = {"library": {"name": text, "version": text}, "settings": {text: text}}
            run = sweep(result, host=text, gpu=text, date=text, **about)
            others = [links([text, "b"]), links([text, "b"], [(0, 1)])]
            return self.page(sweep(row(8, 1)), run, *others, name=text.replace("/", ""))

        hostile = "</title><script>\"'&lt;<!--"
        plain, page = pages("x" * len(hostile)), pages(hostile)
        self.assertEqual(
            *([(each.tag, each.keys()) for each in root.iter()] for root in (plain, page))
        )
        self.assertIn(f"{hostile} → b: 1.00 GB/s", texts(page, "title"))
        (policy,) = page.iterfind("meta[@http-equiv='Content-Security-Policy']")
        self.assertIn("default-src 'none'", policy.attrib["content"])

    def test_control_characters_and_invalid_bytes_become_visible(self) -> None:
        page = self.page(sweep(host="a\0\n\u202eb"), name=os.fsdecode(b"\xff"))
        self.assertIn("a\u2400\u240a\ufffdb (rank 0)", texts(page, "dd"))
        self.assertTrue(texts(page, "h3")[0].endswith(": \ufffd1"))

    def test_bad_input_is_named_and_leaves_the_page_untouched(self) -> None:
        cases: list[tuple[Json | str, str]] = [
            ("", "empty"),
            (json.dumps(sweep())[:-9], "line 1"),
            ("# gloo_rocm 0.1.0: 2 ranks", "not the JSON"),
            ("[" * 50000 + "]" * 50000, "must be an object"),
            ('{"version": 1e999}', "overflow"),
            (sweep(version=2), "newer"),
            (sweep(kind="info"), "--info"),
            (sweep(records=[]), "scripts/compare"),
            (sweep(results=None), "results is missing"),
            (sweep(row(8, 1), row(8, 1, mean_us="1")), 'results[1].mean_us is "1"'),
            (sweep(row(8, -1)), "results[0].median_us is -1"),
            (sweep(row(2**70, 1)), "results[0].bytes"),
            (links("ab", latency_us=[[None, 1], [1]]), "links.latency_us[1] is a list of 1"),
            (links("ab", ranks=[0, 0]), "links.ranks[1]"),
            (links("ab", [(0, 1)], ranks=[0, 1]), "links.findings[0].to"),
        ]
        self.output.write_text("earlier")
        good = self.write("good.json", sweep())
        for run, cause in cases:
            with self.subTest(cause):
                message = self.report("page.html", good, self.write("bad.json", run), code=2)
                self.assertRegex(message, f"bad.json: .*{re.escape(cause)}")
        self.assertIn("absent: No such file", self.report("page.html", "absent", code=2))
        self.assertIn("directory", self.report("page.html", ".", code=2))
        self.assertEqual(self.output.read_text(), "earlier")

    def test_the_page_never_replaces_a_json_file(self) -> None:
        run, other = self.write("run", sweep()), self.write("other", sweep())
        self.output.symlink_to(run)
        for page in (run, other, "page.html", "new.JSON"):
            self.assertIn(f"over the JSON file {page}", self.report(page, run, code=2))
        for name in (run, other):
            self.assertEqual(json.loads((self.directory / name).read_text()), sweep())

    def test_a_page_that_cannot_be_written_is_an_error(self) -> None:
        for page in ("absent/page.html", "/dev/full"):
            self.assertIn(
                f"cannot write {page}", self.report(page, self.write("a", sweep()), code=1)
            )


if __name__ == "__main__":
    unittest.main()
