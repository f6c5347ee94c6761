"""Crossed factors, clusters, and categorical covariates."""

import pandas as pd
import pytest

from ratscli.common.errors import InputError
from ratscli.data.read import read_new_subjects, read_study
from ratscli.reporting.tables.study_record import build_study_record

WIDE_CSV = """mouse,cage,genotype,diet,dose,d0,d7,d14
a,1,wt,chow,0,20.1,21.0,22.2
b,1,wt,chow,5,19.5,20.9,21.4
c,2,wt,fat,0,20.7,22.4,24.0
d,2,wt,fat,10,21.2,22.6,24.9
e,3,ko,chow,5,18.8,19.1,20.3
f,3,ko,chow,10,19.9,20.2,21.1
"""


def decode_factor(factor):
    """Return the level of each of the factor's codes."""
    return [factor.levels[code] for code in factor.codes]


def test_groups_are_the_observed_combinations_of_crossed_factors(read):
    study = read(WIDE_CSV, group=["genotype", "diet"])
    assert study.groups == ("ko:chow", "wt:chow", "wt:fat")
    assert study.subject_group.tolist() == [1, 1, 2, 2, 0, 0]
    assert [decode_factor(factor) for factor in study.factors] == [
        ["ko", "wt", "wt"],
        ["chow", "chow", "fat"],
    ]
    assert study.names.group == "genotype:diet"


def test_ordered_categorical_keeps_its_level_order(save):
    frame = pd.read_csv(save(WIDE_CSV))
    frame["genotype"] = pd.Categorical(frame["genotype"], ["wt", "het", "ko"], ordered=True)
    assert read_study(frame, {"group": ["genotype", "diet"]}).groups[0] == "wt:chow"
    covariate = read_study(frame, {"covariate": "genotype"}).covariates["genotype"]
    assert list(covariate.cat.categories) == ["wt", "ko"]


@pytest.mark.parametrize("name", ["cage", "Cage No.", "litter_id", "DamID", "tank #"])
def test_covariate_with_a_cluster_name_becomes_a_cluster(read, name):
    study = read(WIDE_CSV.replace("cage", name), covariate=[name, "dose"])
    assert list(study.covariates) == ["dose"]
    assert build_study_record(study)["clusters"] == {name: 3}
    assert any("--cluster" in note for note in study.notes)


def test_litter_size_is_a_quantity_and_categorical_makes_decode_factor(read):
    study = read(
        WIDE_CSV.replace("dose", "litter size"), covariate="litter size", categorical="cage"
    )
    assert study.covariates["litter size"].dtype == float
    assert list(study.covariates["cage"].cat.categories) == ["1", "2", "3"]
    assert not study.clusters


@pytest.mark.parametrize(
    ("cluster", "is_inferred"), [(None, True), ("cage", False), ("none", False)]
)
def test_cage_is_inferred_as_a_cluster_only_without_the_option(read, cluster, is_inferred):
    study = read(WIDE_CSV, group="diet", cluster=cluster)
    assert study.has_inferred_clusters == is_inferred
    assert len(study.clusters) == (cluster != "none")


def test_ids_reused_across_clusters_are_distinct_subjects(read):
    rows = [
        f"{donor},{mouse},{day},{20 + day + mouse + len(donor)}"
        for donor in ("x", "yy")
        for mouse in (1, 2)
        for day in (0, 7)
    ]
    study = read("\n".join(["donor,mouse,day,weight", *rows]), cluster="donor")
    assert list(study.subjects) == ["x/1", "x/2", "yy/1", "yy/2"]
    assert decode_factor(study.get_cluster("donor")) == ["x", "x", "yy", "yy"]


def test_cluster_label_entered_once_per_block_is_filled_down(read):
    text = WIDE_CSV.replace("b,1", "b,").replace("d,2", "d,").replace("f,3", "f,")
    assert decode_factor(read(text, cluster="cage").get_cluster("cage")) == [*"112233"]


@pytest.mark.parametrize("options", [{}, {"cluster": "cage"}])
def test_missing_cluster_label_is_copied_or_becomes_a_singleton(read, options):
    study = read(WIDE_CSV.replace("b,1", "b,NA"), **options)
    assert decode_factor(study.get_cluster("cage")) == ["1", "none in row 3", *"2233"]
    assert any("missing in row 3" in note for note in study.notes)
    rows = [
        f"{mouse},{mouse // 2},{day},{20 + mouse + day}" for mouse in range(6) for day in (0, 1, 2)
    ]
    text = "\n".join(["mouse,cage,day,weight", *rows]).replace("3,1,1,", "3,,1,")
    assert decode_factor(read(text, **options).get_cluster("cage")) == [*"001122"]


@pytest.mark.parametrize(
    ("text", "options", "expected_message"),
    [
        (WIDE_CSV, {"cluster": ["cage", "dose", "diet"]}, "limit is 2"),
        (WIDE_CSV, {"cluster": "diet", "group": "diet"}, "both the group and the cluster"),
        (
            "mouse,side,day,y\n1,L,0,1\n1,R,0,2\n2,L,0,3",
            {"cluster": "mouse"},
            "--subject mouse",
        ),
        (WIDE_CSV, {"cluster": "none", "covariate": "cage"}, "labels, not quantities"),
        ("id,cage,day,y\na,1,0,1\na,2,7,2\nb,1,0,3\nb,1,7,5", {"cluster": "cage"}, "that moved"),
    ],
)
def test_invalid_clusters_raise_input_error(refusal, text, options, expected_message):
    assert expected_message in refusal(text, **options)


def test_new_subjects_are_coded_with_the_fitted_groups(read, save):
    fitted = read(WIDE_CSV, group=["genotype", "diet"], cluster="cage")
    new_subjects = read_new_subjects(
        save("mouse,diet,genotype,d0\nz,fat,wt,20", "new"), {}, fitted, {}
    )
    assert new_subjects.subject_group.tolist() == [2]
    assert not new_subjects.clusters
    with pytest.raises(InputError, match="no subject in 'ko:fat'"):
        read_new_subjects(save("mouse,diet,genotype,d0\nz,fat,ko,20", "new"), {}, fitted, {})
