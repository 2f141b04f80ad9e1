//! Finds the server that a command talks to: the one at `--url`, one on the data folder, or else one of its own.
//!
//! A command that finds a server is only its client, so one project decides what every goal on a folder may do.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use muster_config::{Config, Url};
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::args::{DEFAULT_OPEN_GOALS, DEFAULT_SLOTS, Options};
use crate::exit::usage;
use crate::host::{self, ApiPlan, Card, Directory, Host, Plan, Purpose, WorkPlan, tokens};
use crate::project;
use crate::terminal::screen::{Tone, say};

/// A wait that is longer than this is explained.
const NOTICEABLE: Duration = Duration::from_secs(1);
const LEAST_DRAIN_TIME: Duration = Duration::from_secs(30);
const CONNECT_TIME: Duration = Duration::from_secs(5);
/// A server that has said nothing for this long is frozen. An event stream speaks every ten seconds.
const LONGEST_SILENCE: Duration = Duration::from_secs(120);

/// What a command asks of a server that it has to host itself.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    /// Stored goals, whatever state the project is in.
    Records,
    /// Changes to goals, under the project's rules, with no work started.
    Changes,
    Work,
}

pub(crate) struct Server {
    pub(super) options: Options,
    need: Need,
    listen: Option<String>,
    link: Mutex<Link>,
    closed: CancellationToken,
}

#[derive(Default)]
struct Link {
    endpoint: Option<Arc<Endpoint>>,
    hosted: Option<Hosted>,
}

struct Hosted {
    host: Host,
    drain_time: Duration,
    /// Held by a server that starts no work, so that no other command leaves a goal with it.
    turn: Option<File>,
}

pub(super) struct Endpoint {
    pub(super) url: Url,
    pub(super) token: String,
    pub(super) http: reqwest::Client,
    pub(super) is_own: bool,
    pub(super) is_lasting: bool,
    /// The token on its card.
    identity: Option<String>,
    known: AtomicBool,
}

impl Endpoint {
    fn new(url: &str, token: String) -> Result<Self> {
        let url =
            Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.username().is_empty());
        let url = url.ok_or_else(|| usage("--url needs an address such as http://127.0.0.1:7420."))?;
        let mut http = reqwest::Client::builder().connect_timeout(CONNECT_TIME).read_timeout(LONGEST_SILENCE);
        if url.scheme() == "http" {
            // Certificates are slow to load, and a proxy would see the token.
            http = http.tls_certs_only([]).no_proxy();
        }
        let http = http.redirect(reqwest::redirect::Policy::none()).build()?;
        Ok(Self { url, token, http, is_own: false, is_lasting: true, identity: None, known: false.into() })
    }

    fn of_card(card: &Card) -> Result<Self> {
        let endpoint = Self::new(&card.url, tokens::of_client()?.unwrap_or_else(|| card.token.clone()))?;
        let (is_own, identity) = (card.pid == std::process::id(), Some(card.token.clone()));
        Ok(Self { is_own, is_lasting: card.lasting, identity, known: true.into(), ..endpoint })
    }

    /// Whether there has been a server at this address.
    pub(super) fn is_known(&self) -> bool {
        self.known.load(Relaxed)
    }

    pub(super) fn mark_as_known(&self) {
        self.known.store(true, Relaxed);
    }
}

impl Server {
    pub(crate) fn new(options: &Options, need: Need) -> Self {
        Self { options: options.clone(), need, listen: None, link: Mutex::default(), closed: CancellationToken::new() }
    }

    /// Where its API listens if it is hosted here.
    pub(crate) fn listening_on(self, listen: Option<String>) -> Self {
        Self { listen, ..self }
    }

    pub(super) async fn locate(self: &Arc<Self>) -> Result<Arc<Endpoint>> {
        if let Some(endpoint) = &self.link.lock().await.endpoint {
            return Ok(endpoint.clone());
        }
        // In a task of its own, so that a caller who stops waiting leaves no server half started.
        let server = self.clone();
        let locating = tokio::spawn(async move {
            let link = &mut *server.link.lock().await;
            let endpoint = match &link.endpoint {
                Some(endpoint) => endpoint.clone(),
                None => Arc::new(server.find(&mut link.hosted).await?),
            };
            Ok(link.endpoint.insert(endpoint).clone())
        });
        locating.await?
    }

    /// Forgets a server of the data folder if it has gone.
    pub(super) async fn doubt(&self) {
        let mut link = self.link.lock().await;
        let is_gone = |endpoint: &mut Arc<Endpoint>| {
            let is_live = |identity: &String| self.cards().iter().any(|card| card.token == *identity);
            !endpoint.is_own && endpoint.identity.as_ref().is_some_and(|identity| !is_live(identity))
        };
        if link.endpoint.take_if(is_gone).is_some() && self.need == Need::Work {
            say(Tone::Faint, "The server on this data folder has stopped, so this command carries on without it.");
        }
    }

    pub(super) async fn close(&self) {
        self.closed.cancel();
        let Some(Hosted { host, drain_time, turn }) = self.link.lock().await.hosted.take() else { return };
        let mut stopping = std::pin::pin!(host.stop(drain_time));
        if timeout(NOTICEABLE, &mut stopping).await.is_err() {
            say(Tone::Faint, "Letting running work finish. If Ctrl-C cuts a write short, its outcome is unknown.");
            stopping.await;
        }
        drop(turn);
    }

    /// Those that last come first.
    fn cards(&self) -> Vec<Card> {
        let mut cards = self.options.data_folder().map(|folder| Directory::of(&folder).live()).unwrap_or_default();
        let nats = host::nats_hash(&self.options);
        cards.retain(|card| card.namespace == self.options.namespace && (nats.is_none() || card.nats == nats));
        cards.sort_by_key(|card| (card.nats.is_some(), !card.lasting));
        cards
    }

    async fn find(&self, hosted: &mut Option<Hosted>) -> Result<Endpoint> {
        if let Some(url) = &self.options.url {
            return self.at(url);
        }
        if let Some(card) = self.cards().first() {
            return self.join(card);
        }
        let config = self.project()?;
        let turn = match self.options.data_folder() {
            Some(folder) => self.closed.run_until_cancelled(Directory::of(&folder).turn()).await.transpose()?,
            None => None,
        };
        ensure!(!self.closed.is_cancelled(), "The command is ending.");
        if let Some(card) = self.cards().first() {
            return self.join(card);
        }
        let works = self.need == Need::Work;
        let longest_call = config.tools.values().map(|tool| tool.timeout).max().unwrap_or_default();
        let purpose = if works { Purpose::Errand } else { Purpose::Clerk };
        let plan = Plan {
            config,
            api: Some(ApiPlan { listen: self.listen.clone(), most_open_goals: DEFAULT_OPEN_GOALS, purpose }),
            work: works.then_some(WorkPlan { pools: Vec::new(), slots: DEFAULT_SLOTS }),
        };
        let host = Host::start(&self.options, plan).await?;
        if self.listen.is_some() {
            say(Tone::Faint, &format!("ready: {}", host.describe()));
        }
        let hosted =
            hosted.insert(Hosted { host, drain_time: LEAST_DRAIN_TIME + longest_call, turn: turn.filter(|_| !works) });
        let Some(card) = hosted.host.card() else { bail!("The server has no API.") };
        Ok(Endpoint { token: card.token.clone(), ..Endpoint::of_card(card)? })
    }

    fn project(&self) -> Result<Arc<Config>> {
        let is_private = self.options.nats.is_none();
        let folder = self.options.data_path();
        let unused = || {
            usage(format!("There are no goals in {}: name their --data-dir, or a server's --url.", folder.display()))
        };
        match self.need {
            Need::Records if self.options.has_no_goals_yet() => Err(unused()),
            // On a shared NATS, others' goals pass through this coordinator too.
            Need::Records if is_private => project::load(&self.options).or_else(|_| project::blank()),
            _ => project::load(&self.options),
        }
    }

    fn at(&self, url: &str) -> Result<Endpoint> {
        // A token from the data folder goes only to the server that left it there.
        let mut endpoint = Endpoint::new(url, String::new())?;
        let is_there = |card: &Card| {
            Url::parse(&card.url).is_ok_and(|own| own.origin() == endpoint.url.origin())
                || card.url == muster_config::origin(&endpoint.url).replace("//localhost:", "//127.0.0.1:")
        };
        let token = tokens::of_client()?.or_else(|| self.cards().into_iter().find(is_there).map(|card| card.token));
        endpoint.token = token.ok_or_else(|| usage("Set MUSTER_TOKEN to the token of the server at --url."))?;
        Ok(endpoint)
    }

    fn join(&self, card: &Card) -> Result<Endpoint> {
        let server = format!("the server that already runs on this data folder (pid {}, {})", card.pid, card.url);
        if self.listen.is_some() {
            say(Tone::Faint, &format!("--listen is not used, as this command joins {server}."));
        }
        let has_own = self.options.config_path().exists() || self.options.model.is_some();
        if self.need != Need::Records
            && has_own
            && !self.project().is_ok_and(|own| host::project_hash(&own) == card.project)
        {
            say(
                Tone::Attention,
                &format!("Your project differs from that of {server}. The server's applies until it is restarted."),
            );
        }
        Endpoint::of_card(card)
    }
}
