//! What users see, as reviewed files in `testdata/screens`. Set `UPDATE_SCREENS=1` to write them
//! again, and read the difference. The figures in them are checked by arithmetic in the other
//! tests.

use crate::common::*;

/// The name of each screen's file, and the command line that prints it.
#[rustfmt::skip]
const SCREENS: &[(&str, &str)] = &[
    // The first screen.
    ("sample", "testdata/sample.json.gz --device testdata/sample-cpu.toml"),
    ("sample-without-device", "testdata/sample.json.gz"),
    ("clean", "testdata/cases/clean.json"),
    ("cut-off", "testdata/cases/cut_mid_event.json"),
    ("graph-replay", "testdata/cases/cuda_graph_replay.json"),
    ("collective", "testdata/cases/allgather_subgroup.json"),
    ("old-format", "testdata/cases/old_schema.json"),
    ("serving", "testdata/serving/decode.json.gz --model testdata/serving"),
    ("serving-without-model", "testdata/serving/decode.json.gz"),
    ("job", "testdata/replay/data-parallel"),
    // The other questions.
    ("steps", "steps testdata/sample.json.gz --device testdata/sample-cpu.toml"),
    ("steps-serving", "steps testdata/serving/decode.json.gz --model testdata/serving"),
    ("steps-by-phase", "steps testdata/replay/loader-and-item.json.gz --by phase"),
    ("ops", "ops testdata/sample.json.gz --device testdata/sample-cpu.toml --top 12"),
    ("ops-by-family", "ops testdata/sample.json.gz --by family"),
    ("ops-by-module", "ops testdata/sample.json.gz --by module --top 12"),
    ("ops-by-kernel", "ops testdata/serving/decode.json.gz --by kernel --top 12"),
    ("ops-by-layer", "ops testdata/serving/decode.json.gz --model testdata/serving --by layer"),
    ("ops-by-phase", "ops testdata/replay/loader-and-item.json.gz --by phase"),
    ("explain", "explain testdata/cases/clean.json 1"),
    ("kernels", "kernels testdata/cases/clean.json"),
    ("stacks", "stacks testdata/cases/clean.json"),
    ("path", "path testdata/replay/data-parallel"),
    ("whatif", "whatif testdata/replay/data-parallel --scale comm=0.5"),
    ("comms", "comms testdata/replay/data-parallel"),
    ("memory", "memory testdata/jobs/memory.json.gz"),
    ("checkpoint", "memory testdata/checkpoint/before.json.gz --checkpoint"),
    ("diff", "diff testdata/fixes/loader/slow.json.gz testdata/fixes/loader/fixed.json.gz"),
];

#[test]
fn screens_are_as_reviewed() {
    for (name, command) in SCREENS {
        let args: Vec<&str> = command.split(' ').collect();
        let output = run(&args, 0);
        let path = format!("testdata/screens/{name}.txt");
        let shown = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        let screen = format!("$ rooftrace {command}\n{shown}");
        if std::env::var_os("UPDATE_SCREENS").is_some() {
            std::fs::write(&path, &screen).unwrap();
        }
        assert_eq!(screen, std::fs::read_to_string(&path).unwrap(), "{path}");
    }
}
