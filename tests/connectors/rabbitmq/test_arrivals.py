"""Bells against rises, without a broker or a clock."""

from jobtide.connectors.rabbitmq.arrivals import Pairing


def test_a_rise_may_come_before_its_bell():
    pairing = Pairing()
    assert not pairing.read(1, now=0) and pairing.awaits_bell
    pairing.ring(now=0.1)
    assert not pairing.read(0, now=9) and not pairing.awaits_bell and not pairing.awaits_rise


def test_a_tap_that_lags_in_a_burst_is_not_doubted():
    pairing = Pairing()
    for step in range(50):
        assert not pairing.read(2, now=step / 10)
        pairing.ring(now=step / 10)


def test_an_old_bell_does_not_excuse_a_new_rise():
    pairing = Pairing()
    pairing.ring(now=0)
    assert [pairing.read(rise, now) for rise, now in [(0, 3), (1, 4), (0, 5), (0, 6)]] == [0, 0, 1, 0]
