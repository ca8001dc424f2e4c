use std::borrow::Cow;
use std::fmt::{self, Display};
use std::sync::Arc;

use http::header::{AUTHORIZATION, COOKIE, HeaderName, PROXY_AUTHORIZATION};
use http::request::Parts;

use super::headers::header_name;
use super::{Problem, ProblemKind};
use crate::Fingerprint;

/// Says whose request it is, so that one caller's key never finds another's response.
///
/// The caller becomes the record's tenant, and must be **the same on every retry**. Prefer an
/// account id to a token: after a refresh, a retry with the new token is a new request and runs
/// again. A request with a key and no caller gets 400.
///
/// ```
/// use idempotency::http::Caller;
///
/// #[derive(Clone)]
/// struct User {
///     company: u64,
///     id: u64,
/// }
///
/// // Authentication has put the `User` in the request's extensions.
/// let caller = Caller::from_fn(|request| Some(request.extensions.get::<User>()?.company))
///     .subject(|request| Some(request.extensions.get::<User>()?.id));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Caller {
    tenant: Tenant,
    subject: Option<Finder>,
}

#[derive(Clone)]
enum Tenant {
    Shared,
    Header { name: HeaderName, is_secret: bool },
    Function(Finder),
}

type Finder = Arc<dyn Fn(&Parts) -> Option<String> + Send + Sync>;

impl Caller {
    /// The caller is the value of a header, which something that you trust must set or verify.
    ///
    /// `Authorization`, `Proxy-Authorization`, `Cookie` and any value that is marked sensitive are
    /// stored as their [hash](Self::hash). For another header that holds a credential, use
    /// [`secret_header`](Self::secret_header).
    ///
    /// # Panics
    ///
    /// If `name` is not a header name.
    #[track_caller]
    pub fn header(name: impl AsRef<str>) -> Self {
        let name = header_name(name.as_ref());
        let is_secret = [AUTHORIZATION, PROXY_AUTHORIZATION, COOKIE].contains(&name);
        Self::of(Tenant::Header { name, is_secret })
    }

    /// The caller is the [hash](Self::hash) of a header that holds a credential, such as an API key.
    ///
    /// # Panics
    ///
    /// If `name` is not a header name.
    #[track_caller]
    pub fn secret_header(name: impl AsRef<str>) -> Self {
        Self::of(Tenant::Header { name: header_name(name.as_ref()), is_secret: true })
    }

    /// The caller is what `find` gives, which is stored as it is. [Hash](Self::hash) a credential.
    pub fn from_fn<T: Display>(find: impl Fn(&Parts) -> Option<T> + Send + Sync + 'static) -> Self {
        Self::of(Tenant::Function(finder(find)))
    }

    /// All requests have one caller, so whoever knows a key and its request gets the response.
    pub fn shared() -> Self {
        Self::of(Tenant::Shared)
    }

    /// Also names the user within the tenant.
    ///
    /// The subject goes into the fingerprint, so a colleague who reuses a key gets a mismatch and
    /// never the response. A request with a key and no subject gets 400.
    pub fn subject<T: Display>(
        self,
        find: impl Fn(&Parts) -> Option<T> + Send + Sync + 'static,
    ) -> Self {
        Self { subject: Some(finder(find)), ..self }
    }

    /// The tenant that is stored for a credential: `sha256:` and the hex of its SHA-256.
    ///
    /// Give it the header's whole value, with any scheme such as `Bearer`.
    pub fn hash(credential: impl AsRef<[u8]>) -> String {
        format!("sha256:{}", Fingerprint::of_bytes(credential))
    }

    fn of(tenant: Tenant) -> Self {
        Self { tenant, subject: None }
    }

    pub(super) fn tenant_of<'r>(
        &self,
        request: &'r Parts,
    ) -> Result<Option<Cow<'r, str>>, Problem> {
        match &self.tenant {
            Tenant::Shared => Ok(None),
            Tenant::Header { name, is_secret } => from_header(request, name, *is_secret)
                .map(Some)
                .map_err(|fault| unknown(format!("The `{name}` header {fault}."))),
            Tenant::Function(find) => found(find, request).map(|tenant| Some(tenant.into())),
        }
    }

    pub(super) fn subject_of(&self, request: &Parts) -> Result<Option<String>, Problem> {
        self.subject.as_ref().map(|find| found(find, request)).transpose()
    }
}

fn from_header<'r>(
    request: &'r Parts,
    name: &HeaderName,
    is_secret: bool,
) -> Result<Cow<'r, str>, &'static str> {
    let all = request.headers.get_all(name);
    let mut values = all.iter();
    let value = values.next().ok_or("is missing")?;
    let bytes = value.as_bytes().trim_ascii();
    match values.next() {
        // HTTP/2 may send each cookie as a field of its own.
        Some(_) if name == COOKIE => {
            let cookies: Vec<_> = all.iter().map(|value| value.as_bytes().trim_ascii()).collect();
            Ok(Caller::hash(cookies.join(&b"; "[..])).into())
        }
        // Authentication may have checked the other one.
        Some(_) => Err("is given more than once"),
        None if bytes.is_empty() => Err("is empty"),
        None if is_secret || value.is_sensitive() => Ok(Caller::hash(bytes).into()),
        None => str::from_utf8(bytes).map(Cow::Borrowed).map_err(|_| "is not UTF-8"),
    }
}

fn finder<T: Display>(find: impl Fn(&Parts) -> Option<T> + Send + Sync + 'static) -> Finder {
    Arc::new(move |request| Some(find(request)?.to_string()))
}

fn found(find: &Finder, request: &Parts) -> Result<String, Problem> {
    find(request)
        .filter(|name| !name.trim().is_empty())
        .ok_or_else(|| unknown("A request with an idempotency key must be authenticated."))
}

fn unknown(detail: impl Into<Cow<'static, str>>) -> Problem {
    Problem::new(ProblemKind::UnknownCaller, detail)
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tenant = match &self.tenant {
            Tenant::Shared => "(shared)",
            Tenant::Header { name, .. } => name.as_str(),
            Tenant::Function(_) => "(function)",
        };
        f.debug_struct("Caller")
            .field("tenant", &tenant)
            .field("subject", &self.subject.is_some())
            .finish()
    }
}
