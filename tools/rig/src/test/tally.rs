// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Counts results, as KTAP and cargo print them.

use std::fmt;

use anyhow::Result;

const SUMMARY: &str = "== Summary\n";

#[derive(Debug, Default, PartialEq)]
pub(super) struct Tally {
    passed: usize,
    failed: Vec<String>,
    skipped: Vec<String>,
}

impl Tally {
    pub(super) fn is_good(&self) -> bool {
        self.failed.is_empty() && self.passed > 0
    }

    pub(super) fn fail(&mut self, name: &str, why: impl fmt::Display) {
        self.failed.push(format!("{name}: {why}"));
    }

    /// Counts a step as one test.
    pub(super) fn step(&mut self, name: &str, outcome: Result<()>) {
        match outcome {
            Ok(()) => {
                println!("ok {name}");
                self.passed += 1;
            }
            Err(error) => {
                println!("not ok {name}");
                self.fail(name, format_args!("{error:#}"));
            }
        }
    }

    /// Counts the unindented results of a program. One that breaks its plan, or ends badly
    /// without owning up to a failure, fails.
    pub(super) fn ktap(&mut self, name: &str, output: &str, succeeded: bool) {
        let failures = self.failed.len();
        let (mut plan, mut results) = (None, 0);
        for line in output.lines() {
            if let Some(count) = line.strip_prefix("1..") {
                plan = count.parse::<usize>().ok();
            } else if let Some(case) = case(line, "not ok ") {
                results += 1;
                self.fail(name, case);
            } else if let Some(case) = case(line, "ok ") {
                results += 1;
                if case.contains("# SKIP") {
                    self.skipped.push(format!("{name}: {case}"));
                } else {
                    self.passed += 1;
                }
            }
        }
        match plan {
            None | Some(0) => self.fail(name, "planned no test"),
            Some(plan) if plan != results => {
                self.fail(name, format_args!("reported {results} of {plan} tests"));
            }
            Some(_) => self.ended(name, succeeded, failures),
        }
    }

    /// Counts KUnit's results: each suite is a KTAP document of its own, indented once.
    pub(super) fn kunit(&mut self, output: &str) {
        let suites: Vec<_> = output.split("\n    # Subtest: ").skip(1).collect();
        if suites.is_empty() {
            self.fail("kunit", "no suite ran");
        }
        for suite in suites {
            let name = suite.lines().next().unwrap_or_default();
            let cases: Vec<_> = suite
                .lines()
                .filter_map(|l| l.strip_prefix("    "))
                .collect();
            let succeeded = !suite.contains("\nnot ok ");
            self.ktap(&format!("kunit {name}"), &cases.join("\n"), succeeded);
        }
    }

    /// Counts the output of `cargo test`.
    pub(super) fn cargo(&mut self, output: &str, succeeded: bool) {
        let failures = self.failed.len();
        let results = output
            .lines()
            .filter_map(|line| line.strip_prefix("test ")?.split_once(" ... "));
        for (test, result) in results {
            match result {
                "ok" => self.passed += 1,
                "FAILED" => self.fail("host", test),
                ignored if ignored.starts_with("ignored") => {
                    self.skipped.push(format!("host: {test} ({ignored})"));
                }
                _ => {}
            }
        }
        self.ended("host", succeeded, failures);
    }

    /// Counts another run of the rig from its summary, and returns what came before that.
    pub(super) fn absorb<'a>(&mut self, output: &'a str, succeeded: bool) -> &'a str {
        let failures = self.failed.len();
        let (body, summary) = output.split_once(SUMMARY).unwrap_or((output, ""));
        let mut lines = Vec::from_iter(summary.lines());
        let passed = lines
            .pop()
            .and_then(|last| last.split(' ').next()?.parse().ok());
        self.passed += passed.unwrap_or(0);
        for line in lines {
            if let Some(test) = line.strip_prefix("SKIPPED ") {
                self.skipped.push(test.into());
            } else if let Some(test) = line.strip_prefix("FAILED ") {
                self.failed.push(test.into());
            } else if let Some(failure) = self.failed.last_mut() {
                *failure += &format!("\n{line}");
            }
        }
        self.ended("the second half", succeeded && passed.is_some(), failures);
        body
    }

    fn ended(&mut self, name: &str, succeeded: bool, earlier_failures: usize) {
        if !succeeded && self.failed.len() == earlier_failures {
            self.fail(name, "ended with an error");
        }
    }
}

/// What follows the number in a result line.
fn case<'a>(line: &'a str, verdict: &str) -> Option<&'a str> {
    let rest = line.strip_prefix(verdict)?;
    let description = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    (description.len() < rest.len()).then(|| description.trim())
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(SUMMARY)?;
        for test in &self.skipped {
            writeln!(f, "SKIPPED {test}")?;
        }
        for test in &self.failed {
            writeln!(f, "FAILED {test}")?;
        }
        let (failed, skipped) = (self.failed.len(), self.skipped.len());
        write!(
            f,
            "{} passed, {failed} failed, {skipped} skipped",
            self.passed
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(count: impl FnOnce(&mut Tally)) -> (usize, usize, usize) {
        let mut tally = Tally::default();
        count(&mut tally);
        (tally.passed, tally.failed.len(), tally.skipped.len())
    }

    #[test]
    fn ktap_counts_each_case_once() {
        let output = "KTAP version 1\n1..3\nok 1 a\n# ok 9\nnot ok 2 b\nok 3 c # SKIP why\n";
        assert_eq!(counts(|t| t.ktap("x", output, false)), (1, 1, 1));
    }

    #[test]
    fn a_script_that_dies_or_has_no_plan_fails() {
        assert_eq!(counts(|t| t.ktap("x", "1..2\nok 1 a\n", true)), (1, 1, 0));
        assert_eq!(counts(|t| t.ktap("x", "1..1\nok 1 a\n", false)), (1, 1, 0));
        assert_eq!(counts(|t| t.ktap("x", "ok 1 a\n", true)), (1, 1, 0));
        assert_eq!(counts(|t| t.ktap("x", "1..0\n", true)), (0, 1, 0));
    }

    #[test]
    fn another_run_is_counted_whole_or_as_a_failure() {
        let mut other = Tally::default();
        other.ktap("x", "1..2\nok 1 a\nok 2 b # SKIP why\n", true);
        other.fail("y", "two\nlines");
        let mut sum = Tally::default();
        assert_eq!(sum.absorb(&format!("ok 1 a\n{other}\n"), false), "ok 1 a\n");
        assert_eq!(sum, other);
        assert_eq!(counts(|t| _ = t.absorb("ok 1 a\n", true)), (0, 1, 0));
    }

    #[test]
    fn kunit_counts_cases_and_not_suites() {
        let suite = |verdict| {
            format!(
                "KTAP version 1\n1..1\n    KTAP version 1\n    # Subtest: phy\n    1..2\n    \
                 ok 1 a\n    {verdict} 2 b\n{verdict} 1 phy\n"
            )
        };
        assert_eq!(
            counts(|t| t.kunit(&(suite("ok") + &suite("not ok")))),
            (3, 1, 0)
        );
        assert_eq!(counts(|t| t.kunit("")), (0, 1, 0));
    }

    #[test]
    fn ignored_host_tests_are_skips_and_a_broken_build_fails() {
        let output = "test a ... ok\ntest b ... ignored, needs vectors\ntest c ... FAILED\n";
        assert_eq!(counts(|t| t.cargo(output, false)), (1, 1, 1));
        assert_eq!(counts(|t| t.cargo("", false)), (0, 1, 0));
    }
}
