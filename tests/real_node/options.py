def pytest_addoption(parser):
    parser.addoption("--record-statuses", action="store_true", help="write tests/fixtures/pods/ again")
