"""The simulated plants, and proof that they find a safeguard that is taken out."""

import pytest

from proofs.simulation.plant import SAFEGUARDS, Plant, run_plant
from proofs.simulation.plant_day import faults_of


@pytest.mark.parametrize(
    "seed", [1350, 1698], ids=["a delay of about one pitch", "a long burst of old frames"]
)
def test_plants_that_are_hard_to_draw(seed):
    assert run_plant(seed, 500)[2] == []


@pytest.mark.parametrize("seed", range(4))
def test_no_part_passes_on_another_picture_and_good_parts_pass(seed):
    _, counts, wrong = run_plant(seed, 250)
    assert not wrong and counts["passed"] == counts["calm"] > 0


@pytest.mark.parametrize(
    ("safeguard", "fault"),
    list(zip(SAFEGUARDS, ["late PLC", "empty trigger", "repeated frames", "jam", "delay"], strict=True)),
)
def test_a_safeguard_that_is_taken_out_lets_a_part_through(safeguard, fault):
    def wrong(seed, **changes):
        return (
            fault in faults_of(Plant(seed, 1).layout) and run_plant(seed, 120, faults=[fault], **changes)[2]
        )

    seed = next(seed for seed in (*range(5), *range(260, 1000)) if wrong(seed, **SAFEGUARDS[safeguard]))
    assert wrong(seed) == []


def test_an_unseen_delay_of_whole_pitches_is_the_exception_that_the_manual_names():
    plants = (run_plant(seed, 100, faults=["delay"], whole_pitches=True) for seed in range(0, 400, 4))
    assert any(wrong for _, _, wrong in plants)
