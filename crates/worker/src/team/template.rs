//! Templates with explicit variables. Nothing is taken from the environment, so no token can slip in.

use std::collections::BTreeMap;

/// Replaces each `{{name}}`, once: inserted text is not looked at again. `\{{` stands for `{{`, and braces around
/// anything but a name are text. The error is a name that has no value.
pub(super) fn render(
    template: &str,
    variables: &BTreeMap<String, String>,
) -> Result<String, String> {
    let (mut rendered, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once("{{") {
        let inside = after.trim_start_matches(' ');
        let (name, tail) =
            inside.split_at(inside.find(|c| !is_name_char(c)).unwrap_or(inside.len()));
        let tail = tail.trim_start_matches(' ').strip_prefix("}}").filter(|_| !name.is_empty());
        rest = match (before.strip_suffix('\\'), tail) {
            (None, Some(tail)) => {
                rendered.extend([before, variables.get(name).ok_or(name)?]);
                tail
            }
            (unescaped, _) => {
                rendered.extend([unescaped.unwrap_or(before), "{{"]);
                after
            }
        };
    }
    Ok(rendered + rest)
}

pub(super) fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_a_name_in_braces_is_a_variable() {
        let variables = BTreeMap::from([("a".to_owned(), "1".to_owned())]);
        let rendered = render(r"{{a}} {{ a }} \{{a}} $HOME ${{ github.sha }} {{}} {{a", &variables);
        assert_eq!(rendered.unwrap(), "1 1 {{a}} $HOME ${{ github.sha }} {{}} {{a");
        assert_eq!(render("{{a}} {{HOME}}", &variables).unwrap_err(), "HOME");
    }

    proptest! {
        #[test]
        fn inserted_text_stays_as_it_is(value in r"[{}\\a é$]{0,20}") {
            let variables = BTreeMap::from([("a".to_owned(), value.clone())]);
            prop_assert_eq!(render("<{{a}}{{a}}>", &variables).unwrap(), format!("<{value}{value}>"));
        }
    }
}
