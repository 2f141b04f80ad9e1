//! Reads what the agents found, and accounts for every file.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, bail};
use muster_proto::api::{Goal, Task, TaskState};
use muster_proto::{FILE_HANDLE_PREFIX, NodeKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::table::some_of;
use crate::client::Client;

/// How a cost column's name can end, and how the sql tool calls that currency.
const SIGNS: [(&str, &str); 6] = [("USD", "$"), ("EUR", "€"), ("GBP", "£"), ("JPY", "¥"), ("INR", "₹"), ("BRL", "R$")];
const OTHER_CODES: [&str; 10] = ["CHF", "CAD", "AUD", "NZD", "CNY", "SEK", "NOK", "DKK", "PLN", "MXN"];

/// The output of `analyst`.
#[derive(Deserialize, Serialize)]
pub(super) struct Analysis {
    file: String,
    tables: Vec<Table>,
    /// Absent unless there is one table, with one column for each role.
    sums: Option<Value>,
}

#[derive(Deserialize, Serialize)]
struct Table {
    name: String,
    columns: String,
    /// How many columns fit equally well, and their names.
    categories: u32,
    category: Option<String>,
    costs: u32,
    cost: Option<String>,
    currency: Option<String>,
}

/// The output of `summary`.
#[derive(Deserialize)]
pub(super) struct Summary {
    files: Vec<String>,
    rows: Vec<Row>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Row {
    /// Empty for the tickets that have none, and absent in the total.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) category: Option<String>,
    pub(super) tickets: u64,
    pub(super) without_cost: u64,
    pub(super) cost: f64,
}

/// What `--json` prints.
#[derive(Serialize)]
pub(super) struct Report {
    pub(super) categories: Vec<Row>,
    pub(super) total: Row,
    /// If every file gives it.
    pub(super) currency: Option<String>,
    pub(super) read: Vec<Source>,
    pub(super) left_out: Vec<String>,
    /// The model's answer.
    pub(super) comment: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Source {
    pub(super) file: String,
    pub(super) table: String,
    pub(super) category: String,
    pub(super) cost: String,
    currency: Option<String>,
    /// An earlier file with the same contents.
    pub(super) copy_of: Option<String>,
}

pub(super) struct Findings {
    pub(super) analyses: Vec<Analysis>,
    /// Each file's name and hash.
    files: BTreeMap<String, String>,
    /// Why a file could not be added up, by its name.
    problems: BTreeMap<String, String>,
}

fn name_in(handle: &str) -> &str {
    handle.strip_prefix(FILE_HANDLE_PREFIX).unwrap_or(handle)
}

impl Findings {
    pub(super) async fn collect(client: &Client, goal: &Goal, tasks: &[Task]) -> Result<Self> {
        let files = goal.files.iter().map(|file| (file.name.clone(), file.sha256.clone())).collect();
        let mut findings = Self { analyses: Vec::new(), files, problems: BTreeMap::new() };
        let analysts: HashMap<u32, &Task> = tasks
            .iter()
            .filter(|task| task.kind == NodeKind::Agent && task.name == "analyst")
            .map(|t| (t.id, t))
            .collect();
        for task in tasks {
            let owner = task.parent.and_then(|parent| analysts.get(&parent));
            if task.state == TaskState::Done && analysts.contains_key(&task.id) {
                let analysis: Analysis = serde_json::from_slice(&client.result(&goal.id, task.id).await?)?;
                if analysis.sums.is_none() {
                    findings.note(&analysis.file, &analysis.doubt());
                }
                findings.analyses.push(analysis);
            } else if let Some(analyst) = owner.filter(|_| task.state == TaskState::Failed) {
                let error = String::from_utf8_lossy(&client.result(&goal.id, task.id).await?).into_owned();
                findings.note(&analyst.input, &error.replace("the tool's `decimal`", "--decimal"));
            }
        }
        Ok(findings)
    }

    /// `handle` may be cut short.
    fn note(&mut self, handle: &str, problem: &str) {
        let start = name_in(handle).trim_end_matches('…');
        let whole = self.files.range(start.to_owned()..).next().map(|(name, _)| name.as_str());
        let name = whole.filter(|name| name.starts_with(start)).unwrap_or(start);
        let problem = if problem.starts_with(name) { problem.to_owned() } else { format!("{name}: {problem}") };
        self.problems.insert(name.to_owned(), problem);
    }

    pub(super) fn problems(&self) -> impl Iterator<Item = &String> {
        self.problems.values()
    }

    pub(super) fn into_report(
        mut self,
        summary: Summary,
        mut left_out: Vec<String>,
        comment: Option<String>,
    ) -> Result<Report> {
        let counted: BTreeSet<&str> = summary.files.iter().map(|handle| name_in(handle)).collect();
        if counted.len() < summary.files.len() {
            bail!("The model's plan counts a file twice, so its totals are wrong.");
        }
        let tables: HashMap<&str, &Table> = self
            .analyses
            .iter()
            .filter_map(|analysis| Some((name_in(&analysis.file), analysis.tables.first()?)))
            .collect();
        let (mut read, mut first_with_hash) = (Vec::new(), HashMap::new());
        for (file, hash) in &self.files {
            match tables.get(file.as_str()).filter(|_| counted.contains(file.as_str())) {
                Some(table) => read.push(Source {
                    file: file.clone(),
                    table: table.name.clone(),
                    category: table.category.clone().unwrap_or_default(),
                    cost: table.cost.clone().unwrap_or_default(),
                    currency: table.currency(),
                    copy_of: Some(*first_with_hash.entry(hash).or_insert(file)).filter(|first| *first != file).cloned(),
                }),
                None => {
                    left_out.push(self.problems.remove(file).unwrap_or(format!("{file}: the plan did not add it up.")))
                }
            }
        }
        let (total, categories): (Vec<_>, _) = summary.rows.into_iter().partition(|row| row.category.is_none());
        let Some(total) = total.into_iter().next() else { bail!("The summary has no total.") };
        Ok(Report { categories, total, currency: common_currency(&read)?, read, left_out, comment })
    }
}

impl Table {
    /// By the cost column's name, or else by the sign on its amounts.
    fn currency(&self) -> Option<String> {
        let column = self.cost.as_ref()?.to_uppercase();
        let column = column.trim_end_matches(|letter: char| !letter.is_alphabetic());
        let mut known = SIGNS.into_iter().chain(OTHER_CODES.map(|code| (code, code)));
        known.find(|(code, _)| column.ends_with(code)).map(|(_, sign)| sign.to_owned()).or(self.currency.clone())
    }
}

fn common_currency(sources: &[Source]) -> Result<Option<String>> {
    let mut files: BTreeMap<Option<&str>, Vec<String>> = BTreeMap::new();
    for source in sources {
        files.entry(source.currency.as_deref()).or_default().push(source.file.clone());
    }
    let named: Vec<_> =
        files.iter().filter_map(|(code, files)| Some(format!("{} in {}", (*code)?, some_of(files)))).collect();
    if named.len() > 1 {
        bail!("Costs in different currencies cannot be added: {}. Run the demo on each by itself.", named.join("; "));
    }
    Ok(files.into_keys().next().flatten().map(str::to_owned))
}

impl Analysis {
    /// Why the analyst added nothing up, and which flag settles it.
    fn doubt(&self) -> String {
        let fits = |table: &Table| table.categories > 0 && table.costs > 0;
        let describe = |table: &Table| format!("{} ({})", table.name, table.columns);
        let all = self.tables.iter().map(describe).collect::<Vec<_>>().join(", ");
        match &self.tables[..] {
            [] => "it has no table.".to_owned(),
            [table] => {
                let roles = [("category", table.categories, &table.category), ("cost", table.costs, &table.cost)];
                let doubts =
                    roles.into_iter().filter(|(_, count, _)| *count != 1).map(|(role, _, names)| match names {
                        Some(names) => format!("the {role} could be any of {names}: choose with --{role} COLUMN."),
                        None => format!("no column was found for the {role}: name it with --{role} COLUMN."),
                    });
                format!("{} Its columns are {}.", doubts.collect::<Vec<_>>().join(" And "), table.columns)
            }
            tables if tables.iter().all(fits) => format!("several tables fit, so choose with --table NAME: {all}."),
            _ => format!("no table has both columns, so name them with --category and --cost. Its tables are {all}."),
        }
    }
}
