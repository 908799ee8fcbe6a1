//! Taking tool declarations out of a request.

use memchr::memmem::Finder;

use super::dialect::Dialect;
use super::json::{BadBody, Item, Object, same_name};
use crate::{HostedWeb, Shaping};

/// Kinds of tool with which the provider reaches the web. Versions follow the name, as in `web_search_20250305`.
const WEB_TOOLS: [&str; 12] = [
    "websearch",
    "webfetch",
    "mcp",
    "xsearch",
    "livesearch",
    "browsersearch",
    "googlesearch",
    "googlemaps",
    "urlcontext",
    "enterprisewebsearch",
    "parallelaisearch",
    "novagrounding",
];

/// Kinds of tool that the provider runs and bills apart from tokens, where the meter cannot see it.
const FEE_TOOLS: [&str; 5] =
    ["codeinterpreter", "codeexecution", "filesearch", "imagegeneration", "advisor"];

/// Fields of the request itself that switch the provider's web access on.
const WEB_FIELDS: [&str; 5] =
    ["mcp_servers", "web_search_options", "search_parameters", "enable_search", "plugins"];

/// Which declarations go.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ToolFilter<'a> {
    pub(crate) shaping: &'a Shaping,
    pub(crate) under_cost_cap: bool,
}

impl ToolFilter<'_> {
    /// Filters every list of declarations in `body`, and says whether any tool is still offered.
    pub(crate) fn apply(self, dialect: Dialect, body: &mut Object<'_>) -> Result<bool, BadBody> {
        if self.shaping.hosted_web == HostedWeb::Removed {
            WEB_FIELDS.iter().for_each(|field| body.remove(field));
        }
        let mut offered = false;
        match dialect {
            Dialect::Chat | Dialect::Messages | Dialect::Gemini => {
                offered = self.filter_with_choice(body)?;
            }
            Dialect::Responses => {
                offered = self.filter_with_choice(body)?;
                // However it is spelt, the type of an item that declares tools shows one of these.
                let marks = ["_tools", "tool_search", "\\u00"].map(Finder::new);
                let might_declare =
                    |item: &str| marks.iter().any(|mark| mark.find(item.as_bytes()).is_some());
                body.each_where("input", might_declare, |item| {
                    let kind = item.text("type")?;
                    if !matches!(kind.as_deref(), Some("additional_tools" | "tool_search_output")) {
                        return Ok(Item::Keep);
                    }
                    let is_only_tools = kind.as_deref() == Some("additional_tools");
                    let any = item.each("tools", |tool| self.judge(tool))? > 0;
                    offered |= any;
                    Ok(if is_only_tools && !any { Item::Drop } else { Item::Keep })
                })?;
            }
            Dialect::Converse => {
                offered = body.within("toolConfig", |config| self.filter_with_choice(config))?;
                if !offered {
                    body.remove("toolConfig");
                }
                let extra = "additionalModelRequestFields";
                offered |= body.within(extra, |fields| self.apply(Dialect::Messages, fields))?;
            }
            Dialect::Pi => body.within("context", |context| {
                offered = self.filter(context, "tools")? > 0;
                context.each("messages", |message| {
                    offered |= self.filter(message, "toolsAdded")? > 0;
                    Ok(Item::Keep)
                })?;
                Ok(())
            })?,
        }
        Ok(offered)
    }

    /// Filters `tools`. A choice of a tool that has gone would get the request refused, so it goes too.
    fn filter_with_choice(self, parent: &mut Object<'_>) -> Result<bool, BadBody> {
        let declared = parent.get("tools")?.is_some();
        let left = self.filter(parent, "tools")?;
        if declared && parent.get("tools")?.is_none() {
            for field in ["tool_choice", "parallel_tool_calls", "toolConfig"] {
                parent.remove(field);
            }
        } else if let Some(json) = parent.get("tool_choice")?
            && let Some(mut choice) = Object::parse(json)?
            && (self.judge(&mut choice)? == Item::Drop || self.is_hosted_name(&choice)?)
        {
            parent.remove("tool_choice");
        }
        Ok(left > 0)
    }

    fn is_hosted_name(self, choice: &Object<'_>) -> Result<bool, BadBody> {
        let name = choice.text("name")?;
        Ok(
            matches!(name.as_deref(), Some(name @ ("web_search" | "web_fetch")) if self.is_hosted(name)),
        )
    }

    /// Filters the list `name`, removes it if that empties it, and says how many are left.
    fn filter(self, parent: &mut Object<'_>, name: &'static str) -> Result<usize, BadBody> {
        let mut dropped = false;
        let left = parent.each(name, |tool| {
            let verdict = self.judge(tool)?;
            dropped |= verdict == Item::Drop;
            Ok(verdict)
        })?;
        if dropped && left == 0 {
            parent.remove(name);
        }
        Ok(left)
    }

    fn judge(self, tool: &mut Object<'_>) -> Result<Item, BadBody> {
        self.judge_at(tool, 0)
    }

    fn judge_at(self, tool: &mut Object<'_>, depth: usize) -> Result<Item, BadBody> {
        if depth > 2 {
            return Err(BadBody::WrongType("tools"));
        }
        if tool.text("type")?.is_some_and(|kind| self.is_hosted(&kind)) || self.is_listed(tool)? {
            return Ok(Item::Drop);
        }
        // Chat Completions and Converse wrap the declaration.
        for wrapper in ["function", "custom", "toolSpec", "systemTool"] {
            let Some(inner) = Object::parse(tool.get(wrapper)?.unwrap_or_default())? else {
                continue;
            };
            let hosted = wrapper == "systemTool"
                && inner.text("name")?.is_some_and(|name| self.is_hosted(&name));
            if hosted || self.is_listed(&inner)? {
                return Ok(Item::Drop);
            }
        }
        // Gemini names a hosted tool by a field, perhaps beside a list of functions.
        if tool.get("type")?.is_none() {
            let hosted = |name: &&str| self.is_hosted(name);
            let fields: Vec<String> = tool.names().filter(hosted).map(str::to_owned).collect();
            fields.iter().for_each(|field| tool.remove(field));
        }
        let is_namespace = tool.text("type")?.is_some_and(|kind| kind == "namespace");
        let list = if is_namespace { "tools" } else { "functionDeclarations" };
        if tool.each(list, |inner| self.judge_at(inner, depth + 1))? == 0 {
            tool.remove(list);
            if is_namespace || tool.names().next().is_none() {
                return Ok(Item::Drop);
            }
        }
        Ok(Item::Keep)
    }

    fn is_listed(self, tool: &Object<'_>) -> Result<bool, BadBody> {
        let name = match tool.text("name")? {
            Some(name) => Some(name),
            None => tool.text("type")?,
        };
        Ok(name.is_some_and(|name| self.shaping.removed_tools.iter().any(|tool| *tool == name)))
    }

    fn is_hosted(self, kind: &str) -> bool {
        // OpenRouter puts its own name and a colon first.
        let kind = kind.rsplit(':').next().unwrap_or(kind);
        let begins = |family: &&str| {
            (family.len()..=kind.len().min(family.len() + 8))
                .any(|end| kind.get(..end).is_some_and(|start| same_name(start, family)))
        };
        (self.shaping.hosted_web == HostedWeb::Removed && WEB_TOOLS.iter().any(begins))
            || (self.under_cost_cap && FEE_TOOLS.iter().any(begins))
    }
}
