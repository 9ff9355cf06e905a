"""The parsers that we wrote, on input that nobody meant.

CI tries the same few examples each time. `JOBTIDE_TEST_EXAMPLES=5000 pytest tests/fuzz` tries that many new
ones for each test.
"""
