//! What a loop of one's own saves beside its cursor.

use emberloom_core::{Dataset, Fingerprint, Result};
use emberloom_data::{Budget, IdentityCollator, Loader, PretrainingSampler};

struct Numbers {
    len: usize,
    revision: Option<&'static str>,
}

impl Dataset for Numbers {
    type Item = usize;

    fn len(&self) -> usize {
        self.len
    }

    fn get(&self, index: usize) -> Result<usize> {
        Ok(index)
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        self.revision.map(Fingerprint::of)
    }
}

fn loader(len: usize, revision: Option<&'static str>) -> Loader<Numbers, IdentityCollator> {
    Loader::new(Numbers { len, revision }, IdentityCollator, Budget::Samples(4))
}

#[test]
fn it_changes_with_the_items_and_their_order() {
    let saved = loader(100, Some("a")).fingerprint();
    for other in [
        loader(101, Some("a")),
        loader(100, Some("b")),
        loader(100, None),
        loader(100, Some("a")).seed(1),
        loader(100, Some("a")).sampler(PretrainingSampler),
    ] {
        assert_ne!(other.fingerprint(), saved);
    }
}

#[test]
fn it_is_the_same_on_any_rank_and_in_any_release() {
    let divided = loader(100, Some("a")).rank(1, 3).micro_batch(Budget::Samples(1)).workers(2);
    for same in [loader(100, Some("a")), divided] {
        assert_eq!(same.fingerprint().to_string(), "d844d5d8bb7618b7537c697bcaefae1d");
    }
}
