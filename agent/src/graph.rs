//! Checks the task graphs of plans and workflows.

use std::collections::HashMap;

use crate::text::suggest;

/// What is wrong with a graph, and at which of its tasks.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct GraphError {
    pub task: usize,
    pub message: String,
}

/// Takes each task's id and `after` list. Gives each task's dependencies as positions.
pub fn resolve(tasks: &[(&str, &[String])]) -> Result<Vec<Vec<usize>>, GraphError> {
    let mut positions = HashMap::with_capacity(tasks.len());
    for (task, (id, _)) in tasks.iter().enumerate() {
        if positions.insert(*id, task).is_some() {
            return Err(GraphError { task, message: format!("the id `{id}` is used twice.") });
        }
    }
    let mut dependencies = Vec::with_capacity(tasks.len());
    for (task, (id, after)) in tasks.iter().enumerate() {
        let position = |name: &String| {
            positions.get(name.as_str()).copied().ok_or_else(|| {
                let others = suggest(name, tasks.iter().map(|(other, _)| *other).filter(|other| other != id));
                GraphError { task, message: format!("`{id}` comes after `{name}`, which does not exist. {others}") }
            })
        };
        let mut found = after.iter().map(position).collect::<Result<Vec<_>, _>>()?;
        found.sort_unstable();
        found.dedup();
        dependencies.push(found);
    }
    match find_cycle(&dependencies) {
        None => Ok(dependencies),
        Some(cycle) => {
            let ids: Vec<&str> = cycle.iter().chain(cycle.first()).map(|&task| tasks[task].0).collect();
            let message = format!("these form a cycle: {}.", crate::text::excerpt(&ids.join(" after "), 1000));
            Err(GraphError { task: cycle[0], message })
        }
    }
}

fn find_cycle(dependencies: &[Vec<usize>]) -> Option<Vec<usize>> {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        New,
        OnPath,
        Clear,
    }
    let mut marks = vec![Mark::New; dependencies.len()];
    for start in 0..dependencies.len() {
        // An explicit stack, since a chain may be as long as the plan.
        let mut path = vec![(start, dependencies[start].iter())];
        while let Some((task, rest)) = path.last_mut() {
            marks[*task] = Mark::OnPath;
            match rest.find(|&&next| marks[next] != Mark::Clear) {
                Some(&next) if marks[next] == Mark::OnPath => {
                    return Some(path.iter().map(|(task, _)| *task).skip_while(|&task| task != next).collect());
                }
                Some(&next) => path.push((next, dependencies[next].iter())),
                None => {
                    marks[*task] = Mark::Clear;
                    path.pop();
                }
            }
        }
    }
    None
}
