//! A report in JUnit's XML, which CI servers show.

use std::fmt::Write;

use super::Case;

/// XML cannot hold control characters, even as references.
fn escaped(text: &str) -> String {
    let legal = |letter: char| letter == '\n' || !(letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}'));
    text.replace(|letter| !legal(letter), "\u{fffd}")
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

pub(super) fn report(cases: &[Case]) -> String {
    let (errors, failures) =
        (cases.iter().filter(|case| case.error.is_some()).count(), cases.iter().filter(|case| !case.passed).count());
    let mut xml = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n".to_owned();
    let _ = writeln!(
        xml,
        r#"<testsuite name="muster replay" tests="{}" failures="{}" errors="{errors}">"#,
        cases.len(),
        failures - errors
    );
    for case in cases {
        let (name, details) = (escaped(&case.name), escaped(&case.details()));
        let summary = details.lines().next().unwrap_or_default();
        let body = match (&case.error, case.passed) {
            (Some(_), _) => format!(r#"<error message="{summary}">{details}</error>"#),
            (None, false) => format!(r#"<failure message="{summary}">{details}</failure>"#),
            (None, true) => format!("<system-out>{details}</system-out>"),
        };
        let _ = writeln!(
            xml,
            r#"  <testcase classname="replay" name="{name}" time="{:.3}">{body}</testcase>"#,
            case.seconds
        );
    }
    xml + "</testsuite>\n</testsuites>\n"
}
