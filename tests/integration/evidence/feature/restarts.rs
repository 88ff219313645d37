use super::{Team, spec};

/// Kills the host at each of `points` in turn, as long as the run lasts. Returns how often it was killed.
fn survive(points: impl IntoIterator<Item = String>) -> usize {
    let cases = "'slice two') echo draft >> two.txt; report;; repair) echo done >> two.txt; report;;";
    let (mut team, mut kills) = (Team::new(&spec(), cases), 0);
    let go_on = |team: &Team| {
        let begun = team.0.swarm(&["runs", "show", "last"]).code == Some(0);
        if begun { team.0.resume(&[]) } else { team.run(&["streams=2"]) }
    };
    for point in points {
        team.0.env.insert("SWARM_CRASH_AT".into(), point);
        if go_on(&team).code.is_some() {
            break;
        }
        kills += 1;
    }
    team.0.env.remove("SWARM_CRASH_AT");
    go_on(&team).expect("verified");
    assert_eq!(team.0.sh("cat one.txt two.txt"), "done\ndraft\ndone\n");
    let effects = team.0.effects();
    for task in [
        "survey",
        "research 1",
        "research 2",
        "synthesis",
        "specify",
        "review the specification",
        "slice one",
        "slice two",
        "repair",
    ] {
        let attempts = effects.iter().filter(|effect| effect["label"] == task && effect["kind"] != "cas.put");
        let (cut_off, finished): (Vec<_>, Vec<_>) = attempts.partition(|effect| effect["receipt"].is_null());
        assert!(finished.len() == 1 && team.count(task) <= 1 + cut_off.len(), "{task}: {:?}", team.calls());
    }
    kills
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build has crash points")]
fn one_run_survives_kill_after_kill_with_nothing_repeated() {
    let points =
        (0..20).map(|n| if n % 4 == 3 { format!("landing:{}", n / 4 + 1) } else { format!("journal:{}", 7 + n) });
    assert!(survive(points) >= 4);
}

#[test]
#[ignore = "takes half a minute, and needs a debug build"]
fn a_single_kill_at_any_of_the_crash_points_repeats_nothing() {
    const AT_ONCE: usize = 4;
    std::thread::scope(|scope| {
        for first in 1..=AT_ONCE {
            scope.spawn(move || {
                for kind in ["journal", "landing"] {
                    let points = (first..).step_by(AT_ONCE);
                    assert!(points.take_while(|point| survive([format!("{kind}:{point}")]) == 1).count() > 0, "{kind}");
                }
            });
        }
    });
}
