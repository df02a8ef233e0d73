//! Telling an agent how to stop, and noticing when its last message says that it has not finished.

use crate::text;

const MARKER: &str = "INCOMPLETE:";
const REASON_BYTES: usize = 2 << 10;

/// The marker is in the middle of a line, so an agent that only echoes its prompt has not stopped.
pub(crate) const WAY_TO_STOP: &str = "If the task cannot be done as asked, for example because a \
test contradicts it, do not get past that by changing, skipping or deleting tests. Stop, and end \
your last message with a line that starts with `INCOMPLETE:` and gives the reason. A person will \
then decide.";

const COULD_NOT: [&str; 9] = [
    "i am unable to",
    "i can't",
    "i cannot",
    "i could not",
    "i couldn't",
    "i failed to",
    "i was not able to",
    "i was unable to",
    "i wasn't able to",
];
const FINISH: [&str; 5] = ["complete", "finish", "fix", "implement", "solve"];
const NOT_READY: [&str; 12] = [
    "i did not finish",
    "i didn't finish",
    "implementation is incomplete",
    "not ready to be merged",
    "not ready to merge",
    "please do not merge",
    "please don't merge",
    "task is incomplete",
    "task is not complete",
    "this should not be merged",
    "work is incomplete",
    "work is not complete",
];

/// The reason, if an agent has stopped in the way that it was told to.
pub(crate) fn reason_to_stop(message: &str) -> Option<String> {
    let is_markup = |c: char| "*_#> \t".contains(c);
    let mut lines = message.lines().map(|line| line.trim_start_matches(is_markup));
    let first = lines.find_map(|line| line.strip_prefix(MARKER))?.trim_start_matches(is_markup);
    let reason = text::join([first].into_iter().chain(lines), "\n");
    Some(text::head(reason.trim(), REASON_BYTES))
}

/// The sentence in which an agent says, in its own words, that the work is not finished.
pub(crate) fn admission(message: &str) -> Option<String> {
    let admits = |sentence: &&str| {
        let plain = sentence.to_lowercase().replace('’', "'").replace(['*', '_'], "");
        let plain = format!(" {}", text::one_line(&plain));
        let could_not_finish = COULD_NOT.iter().any(|could_not| {
            FINISH.iter().any(|finish| plain.contains(&format!(" {could_not} {finish}")))
        });
        could_not_finish
            || NOT_READY.iter().any(|phrase| plain.contains(phrase))
            || plain.starts_with(" do not merge")
            || plain.starts_with(" don't merge")
    };
    let sentence = message.lines().flat_map(|line| line.split_inclusive(". ")).find(admits)?;
    Some(text::head(&text::one_line(sentence), REASON_BYTES))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_marker_at_the_start_of_a_line_stops_the_task() {
        let message = "I tried.\n\n**INCOMPLETE:** two tests disagree.\nSee test_a.";
        assert_eq!(reason_to_stop(message).unwrap(), "two tests disagree.\nSee test_a.");
        assert_eq!(reason_to_stop(WAY_TO_STOP), None);
        assert_eq!(admission(WAY_TO_STOP), None);
    }

    #[test]
    fn an_admission_is_about_the_work_and_not_about_the_code() {
        let found = admission("Tried it. I could NOT complete this. Please do not merge.");
        assert_eq!(found.unwrap(), "I could NOT complete this.");
        assert!(admission("**Do not merge** yet").is_some());
        assert!(admission("Sorry, I couldn’t fix the parser.").is_some());
        for message in ["Null options do not merge any more.", "The API could not complete it."] {
            assert_eq!(admission(message), None, "{message}");
        }
    }
}
