// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Finds trouble in a guest's console log.

/// How the kernel's reports, and those of the guest's `init`, begin.
const ALARMS: [&str; 13] = [
    "WARNING:",
    "BUG:",
    "kernel BUG at",
    "Oops",
    "Kernel panic",
    "panicked at",
    "UBSAN:",
    "INFO: task",
    "INFO: rcu",
    "INFO: trying to register non-static key",
    "Call Trace:",
    "unreferenced object",
    "rig: softib did not unload",
];

const CONTEXT_LINES: usize = 25;

/// How the kernel begins to report a lack of memory. A stack trace follows, which is no fault.
const SHORTAGES: [&str; 2] = ["invoked oom-killer", ": page allocation failure"];

/// The line of such a report that says what came of it. A cgroup's limit has other words.
const OUTCOMES: [&str; 2] = ["] Out of memory", ": page allocation failure"];

fn has_any(line: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| line.contains(phrase))
}

/// What to tell the user of the first report in `log`.
pub(crate) fn first_report(log: &str) -> Option<String> {
    let mut lines = log
        .lines()
        .skip_while(|line| !has_any(line, &ALARMS) && !has_any(line, &SHORTAGES))
        .peekable();
    if has_any(lines.peek()?, &SHORTAGES) {
        if let Some(outcome) = lines.clone().find(|line| has_any(line, &OUTCOMES)) {
            return Some(format!(
                "the guest ran out of memory:\n{outcome}\nGive it more with MEMORY=MiB."
            ));
        }
    }
    let start = Vec::from_iter(lines.take(CONTEXT_LINES)).join("\n");
    Some(format!("the guest's kernel reported a problem:\n{start}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_messages_are_not_reports() {
        let log = "[ 1.0] softib: loading out-of-tree module taints kernel.\r\n\
                   [ 2.0] reboot: Power down\r\n";
        assert_eq!(first_report(log), None);
    }

    #[test]
    fn a_report_is_quoted_from_its_first_line() {
        for line in [
            "[ 3.1] WARNING: possible circular locking dependency detected",
            "[ 3.1] BUG: KASAN: slab-use-after-free in poll+0x1/0x2",
            "[ 3.1] rcu: INFO: rcu_preempt detected stalls on CPUs/tasks:",
            "unreferenced object 0xffff888001 (size 64):",
        ] {
            let log = format!("before\r\n{line}\r\nafter\r\n");
            let report = first_report(&log).unwrap();
            assert!(report.ends_with(&format!("problem:\n{line}\nafter")));
        }
    }

    const KILLER: &str = "[ 9.0] tail invoked oom-killer: order=0\r\n[ 9.1] Call Trace:\r\n";
    const KILLED: &str = "[ 9.2] Out of memory: Killed process 210 (tail)";

    #[test]
    fn a_lack_of_memory_is_shown_with_its_remedy() {
        let failure = "[ 9.0] ip: page allocation failure: order:4";
        for (log, line) in [
            (format!("{KILLER}{KILLED}\r\n"), KILLED),
            (format!("{failure}\r\n[ 9.1] Call Trace:\r\n"), failure),
        ] {
            let report = first_report(&log).unwrap();
            assert!(report.contains(line) && report.contains("MEMORY="));
            assert!(!report.contains("Call Trace"));
        }
    }

    #[test]
    fn more_memory_is_not_suggested_for_an_earlier_fault_or_a_cgroup() {
        for log in [
            format!("[ 3.1] BUG: KASAN: double-free\r\n{KILLER}{KILLED}\r\n"),
            format!("{KILLER}[ 9.2] Memory cgroup out of memory: Killed process 210\r\n"),
        ] {
            assert!(!first_report(&log).unwrap().contains("MEMORY="));
        }
    }
}
