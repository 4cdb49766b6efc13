//! What users see, as reviewed files in `testdata/screens`. Set `UPDATE_SCREENS=1` to write them
//! again, and read the difference. The figures in them are checked by arithmetic in the other tests.

use crate::common::*;

const SCREENS: &[(&str, &[&str])] = &[
    ("sample", &[SAMPLE, "--device", "testdata/sample-cpu.toml"]),
    ("sample-without-device", &[SAMPLE]),
    ("clean", &[CLEAN]),
    ("cut-off", &["testdata/cases/cut_mid_event.json"]),
    ("graph-replay", &["testdata/cases/cuda_graph_replay.json"]),
    ("collective", &["testdata/cases/allgather_subgroup.json"]),
    ("old-format", &["testdata/cases/old_schema.json"]),
    (
        "serving",
        &[
            "testdata/serving/decode.json.gz",
            "--model",
            "testdata/serving",
        ],
    ),
    (
        "serving-without-model",
        &["testdata/serving/decode.json.gz"],
    ),
    ("job", &["testdata/replay/data-parallel"]),
    (
        "steps",
        &["steps", SAMPLE, "--device", "testdata/sample-cpu.toml"],
    ),
];

#[test]
fn screens_are_as_reviewed() {
    for (name, args) in SCREENS {
        let output = run(args, 0);
        let path = format!("testdata/screens/{name}.txt");
        let shown = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        let screen = format!("$ rooftrace {}\n{shown}", args.join(" "));
        if std::env::var_os("UPDATE_SCREENS").is_some() {
            std::fs::write(&path, &screen).unwrap();
        }
        assert_eq!(screen, std::fs::read_to_string(&path).unwrap(), "{path}");
    }
}
