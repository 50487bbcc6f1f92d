"""Measures the library against its goals. docs/benchmark.md gives the method.

goals.py says what is wanted, and experiments.py what is run to find out. An experiment fills a
record of results.py, which is all that verdicts.py, report.py and plot.py read.
"""
