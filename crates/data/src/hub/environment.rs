//! The variables and the token file, read as `huggingface_hub` reads them.

use std::ffi::OsString;
use std::path::PathBuf;
use std::{fs, io};

use emberloom_core::{Error, ErrorKind, Result};

use super::Hub;

/// Where the access token comes from.
#[derive(Clone)]
pub(super) enum Token {
    None,
    Given(String),
    File(PathBuf),
}

impl Token {
    pub(super) fn read(&self) -> Result<Option<String>> {
        let text = match self {
            Self::None => return Ok(None),
            Self::Given(token) => token.clone(),
            Self::File(path) => match fs::read_to_string(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                read => read.map_err(|error| Error::io("read the token file", path, error))?,
            },
        };
        let token = text.trim();
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            let message = "the access token holds a space or a character that no token has";
            return Err(Error::new(ErrorKind::InvalidSetting, message));
        }
        Ok((!token.is_empty()).then(|| token.to_owned()))
    }
}

/// The Hub that the variables describe. An empty variable counts as unset.
pub(super) fn hub(variable: impl Fn(&str) -> Option<OsString>, home: Option<PathBuf>) -> Hub {
    // With no home, the cache lies under the current folder.
    let home = home.unwrap_or_default();
    let set = |name: &str| variable(name).filter(|value| !value.is_empty());
    let text = |name: &str| set(name).map(|value| value.to_string_lossy().into_owned());
    let path = |name: &str| {
        let path = PathBuf::from(set(name)?);
        Some(path.strip_prefix("~").map_or_else(|_| path.clone(), |rest| home.join(rest)))
    };

    let hf_home = path("HF_HOME").unwrap_or_else(|| {
        path("XDG_CACHE_HOME").unwrap_or_else(|| home.join(".cache")).join("huggingface")
    });
    let cache = path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE"));
    let defaults = Hub::new(cache.unwrap_or_else(|| hf_home.join("hub")));
    let token_file = path("HF_TOKEN_PATH").unwrap_or_else(|| hf_home.join("token"));
    let offline = text("HF_HUB_OFFLINE").unwrap_or_default().to_lowercase();
    Hub {
        endpoint: text("HF_ENDPOINT").unwrap_or(defaults.endpoint),
        token: text("HF_TOKEN").map_or(Token::File(token_file), Token::Given),
        offline: matches!(offline.as_str(), "1" | "on" | "yes" | "true"),
        ..defaults
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn with(variables: &[(&str, &str)]) -> Hub {
        let find = |name: &str| variables.iter().find(|pair| pair.0 == name).map(|p| p.1.into());
        hub(find, Some("/home/me".into()))
    }

    #[test]
    fn the_most_specific_variable_names_the_cache() {
        let all = [("HF_HUB_CACHE", "/a"), ("HF_HOME", "~/b"), ("XDG_CACHE_HOME", "/c")];
        let expected =
            ["/a", "/home/me/b/hub", "/c/huggingface/hub", "/home/me/.cache/huggingface/hub"];
        for (skipped, expected) in expected.into_iter().enumerate() {
            assert_eq!(with(&all[skipped..]).cache_folder, Path::new(expected));
        }
    }

    #[test]
    fn the_token_variable_comes_before_the_token_file() {
        let folder = tempfile::tempdir().unwrap();
        let home = ("HF_HOME", folder.path().to_str().unwrap());
        let token = |value| with(&[home, ("HF_TOKEN", value)]).token.read();
        assert_eq!(token("").unwrap(), None);
        fs::write(folder.path().join("token"), "hf_file\r\n").unwrap();
        assert_eq!(token("").unwrap().unwrap(), "hf_file");
        assert_eq!(token("hf_variable").unwrap().unwrap(), "hf_variable");
        assert!(!token("hf_two words").unwrap_err().to_string().contains("hf_two"));
    }

    #[test]
    fn the_endpoint_and_offline_mode_are_read() {
        assert_eq!(with(&[("HF_ENDPOINT", "http://127.0.0.1:1")]).endpoint, "http://127.0.0.1:1");
        for (value, offline) in [("1", true), ("True", true), ("0", false), ("", false)] {
            assert_eq!(with(&[("HF_HUB_OFFLINE", value)]).offline, offline);
        }
    }
}
