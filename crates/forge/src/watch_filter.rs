//! Which tracker a watch's filter asks for, and whether its terms suit that tracker.

use inspan_core::forge::{IssueFilter, TrackerFlag};
use inspan_core::{UserError, text};

use crate::TRACKERS;
use crate::providers_and_settings::TrackerProvider;

/// Returns the tracker, or `None` for the repository's forge.
pub(crate) fn validate(
    filter: &IssueFilter,
) -> Result<Option<&'static TrackerProvider>, UserError> {
    let tracker = chosen_tracker(filter)?;
    let values = Vec::from_iter(filter.terms().map(|(_, value)| value).chain(filter.query()));
    if filter.query().is_some() && values.len() > 1 {
        let message = "the filter has other terms beside its query";
        return Err(UserError::bad_input(message, "put them all in the query"));
    }
    if values.is_empty() || values.iter().any(|value| value.trim().is_empty()) {
        return Err(UserError::bad_input(
            "the filter, or a term of it, is empty",
            "give a label, or a term such as assignee:NAME",
        ));
    }
    if tracker.is_none() && (filter.team.is_some() || filter.state.is_some()) {
        return Err(UserError::bad_input(
            "a forge's issues have no team and no state",
            "add the flag of the tracker that has these, such as --linear",
        ));
    }
    Ok(tracker)
}

/// The filter with one key for each tracker, whichever keys it was given.
pub fn complete_filter(mut filter: IssueFilter) -> Result<IssueFilter, UserError> {
    let chosen = chosen_tracker(&filter)?.map(|tracker| tracker.name);
    filter.trackers.retain(|name, _| chosen == Some(name));
    for tracker in TRACKERS {
        let unset = match tracker.query_language {
            Some(_) => TrackerFlag::NoQuery,
            None => TrackerFlag::Switch(false),
        };
        filter.trackers.entry(tracker.name.to_owned()).or_insert(unset);
    }
    Ok(filter)
}

/// A watch's title, such as "Linear issues with label:agent".
pub fn describe_filter(filter: &IssueFilter) -> Result<String, UserError> {
    let terms = Vec::from_iter(filter.terms().map(|(name, value)| format!("{name}:{value}")));
    let condition = filter.query().map_or_else(|| terms.join(" "), text::one_line);
    Ok(match chosen_tracker(filter)? {
        Some(tracker) => format!("{} issues with {condition}", tracker.title),
        None => format!("Issues with {condition}"),
    })
}

fn chosen_tracker(filter: &IssueFilter) -> Result<Option<&'static TrackerProvider>, UserError> {
    let mut chosen = None;
    for (name, flag) in &filter.trackers {
        let is_query = match flag {
            TrackerFlag::Switch(false) | TrackerFlag::NoQuery => continue,
            TrackerFlag::Switch(true) => false,
            TrackerFlag::Query(_) => true,
        };
        let tracker = find_tracker(name)?;
        if is_query != tracker.query_language.is_some() {
            let remedy = match tracker.query_language {
                Some(language) => format!("give it a query in {language}"),
                None => "set it to true, and give terms such as `labels`".to_owned(),
            };
            let message = format!("the filter's `{name}` cannot have that value");
            return Err(UserError::bad_input(message, remedy));
        }
        if chosen.replace(tracker).is_some() {
            return Err(UserError::bad_input(
                "the filter names two trackers",
                "add a watch for each",
            ));
        }
    }
    Ok(chosen)
}

fn find_tracker(name: &str) -> Result<&'static TrackerProvider, UserError> {
    TRACKERS.iter().find(|tracker| tracker.name == name).ok_or_else(|| {
        let names = Vec::from_iter(TRACKERS.iter().map(|tracker| tracker.name));
        UserError::bad_input(
            format!("the filter's key `{}` is neither a term nor a tracker", text::subject(name)),
            format!("the trackers are: {}", names.join(", ")),
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn filter(json: Value) -> IssueFilter {
        serde_json::from_value(json).unwrap()
    }

    #[test]
    fn a_filter_chooses_its_tracker_by_a_key_of_that_name() {
        let cases = [
            (json!({"linear": false, "jira": null, "labels": ["a"]}), None, "Issues with label:a"),
            (json!({"linear": true, "team": "E"}), Some("linear"), "Linear issues with team:E"),
            (json!({"linear": false, "jira": "a =\nb"}), Some("jira"), "Jira issues with a = b"),
        ];
        for (json, name, title) in cases {
            let filter = filter(json);
            assert_eq!(validate(&filter).unwrap().map(|tracker| tracker.name), name);
            assert_eq!(describe_filter(&filter).unwrap(), title);
        }
    }

    #[test]
    fn a_complete_filter_has_every_tracker_and_no_other_key() {
        let given = filter(json!({"linear": null, "other": false, "labels": ["a"]}));
        let complete = filter(json!({"linear": false, "jira": null, "labels": ["a"]}));
        assert_eq!(complete_filter(given).unwrap(), complete);
    }

    #[test]
    fn a_filter_that_does_not_suit_its_tracker_is_refused() {
        let cases = [
            (json!({"linear": true}), "is empty"),
            (json!({"jira": " "}), "is empty"),
            (json!({"state": "Todo"}), "no team and no state"),
            (json!({"jira": "a = b", "labels": ["a"]}), "other terms"),
            (json!({"jira": "a = b", "linear": true}), "two trackers"),
            (json!({"jira": true}), "cannot have that value"),
            (json!({"linear": "a"}), "cannot have that value"),
            (json!({"asignee": "me"}), "`asignee` is neither"),
        ];
        for (json, words) in cases {
            let error = validate(&filter(json)).err().unwrap();
            assert!(error.message.contains(words), "{error:?}");
        }
    }
}
