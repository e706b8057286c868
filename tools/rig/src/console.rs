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

/// The start of the first report in `log`.
pub(crate) fn first_report(log: &str) -> Option<String> {
    let report: Vec<_> = log
        .lines()
        .skip_while(|line| !ALARMS.iter().any(|alarm| line.contains(alarm)))
        .take(CONTEXT_LINES)
        .collect();
    (!report.is_empty()).then(|| report.join("\n"))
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
            assert_eq!(first_report(&log), Some(format!("{line}\nafter")));
        }
    }
}
