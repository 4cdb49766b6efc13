//! Every answer carries the warnings of its whole job.

use crate::common::*;
use rooftrace::{Analysis, GroupBy, Options, Question};

#[test]
fn every_command_warns_of_an_unreadable_rank_and_is_strict_about_it() {
    let scratch = Scratch::new();
    scratch.copy_folder("testdata/oracle/gloo-4-ranks", "job");
    let empty = scratch.write("job/rank-1.json.gz", "");
    let job = scratch.path("job");
    let [annotated, chart, report] =
        ["out.json", "out.svg", "report"].map(|name| scratch.path(name));
    let with_json: [&[&str]; 13] = [
        &["summary"],
        &["ops"],
        &["ops", "--rank", "0"],
        &["explain", "1"],
        &["steps"],
        &["steps", "--by", "phase"],
        &["kernels"],
        &["path"],
        &["whatif", "--scale", "host=0.5"],
        &["comms"],
        &["memory"],
        &["diff", &job],
        &["report", "-o", &report],
    ];
    let without_json: [&[&str]; 7] = [
        &["stacks"],
        &["annotate", "-o", &annotated],
        &["annotate", "-o", &annotated, "--rank", "0"],
        &["plot", "-o", &chart],
        &["plot", "-o", &chart, "--chart", "families"],
        &["plot", "-o", &chart, "--chart", "memory"],
        &["plot", "-o", &chart, "--chart", "waiting"],
    ];
    for words in with_json.iter().chain(&without_json) {
        let args = [&[words[0], &job], &words[1..]].concat();
        let output = run(&[&args[..], &["--format", "json"]].concat(), 0);
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(&empty),
            "{words:?}"
        );
        if with_json.contains(words) {
            assert!(
                codes(&serde_json::from_slice(&output.stdout).unwrap())
                    .contains(&"unreadable_rank"),
                "{words:?}"
            );
        }
        assert!(
            stderr(&[&args[..], &["--strict"]].concat(), 1).contains(&empty),
            "{words:?}"
        );
    }

    let analysis = Analysis::open(&job, &Options::default()).unwrap();
    for question in [
        Question::Ops(GroupBy::Name),
        Question::Explain("1".into()),
        Question::Memory,
        Question::Comms,
    ] {
        assert!(
            analysis
                .answer(&question)
                .unwrap()
                .warnings()
                .concat()
                .contains(&empty),
            "{question:?}"
        );
    }
    assert!(
        analysis
            .diff(&analysis, &["busy>+1000%".to_owned()])
            .unwrap_err()
            .to_string()
            .contains(&empty)
    );
}
