use super::*;

/// Looks at a workflow. `shards` are as `a b?`, where `?` is silent. A stream is as `a/1=x,y`, with
/// `+` after its id if a command created it, or `!` if it is frozen.
fn look(
    before: Option<&Lineage>,
    shards: &str,
    streams: &str,
    partner: Option<&Lineage>,
) -> Lineage {
    let shards =
        &shards.split(' ').map(|it| (it.trim_end_matches('?'), !it.ends_with('?'))).collect();
    let streams = streams.split_whitespace().map(|stream| {
        let (key, tags) = stream.split_once('=').unwrap();
        let (shard, id) = key.trim_end_matches(['+', '!']).split_once('/').unwrap();
        let (frozen, created) = (key.ends_with('!'), key.ends_with('+'));
        Sighted { shard, id: id.parse().unwrap(), tags: tags.into(), frozen, created, partner }
    });
    Lineage::after(before, &Sighting { shards, streams: streams.collect() })
}

/// The streams and their tags after each look in turn.
fn after(looks: &[(&str, &str)]) -> String {
    let step = |before: Option<Lineage>, (shards, streams): &(&str, &str)| {
        Some(look(before.as_ref(), shards, streams, None))
    };
    listed(&looks.iter().fold(None, step).unwrap())
}

fn listed(lineage: &Lineage) -> String {
    let streams = lineage.shards.iter().flat_map(|(shard, known)| {
        known.tags.iter().map(move |(id, tags)| format!("{shard}/{id}={tags}"))
    });
    streams.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_successor_gets_the_tags_that_all_streams_shared_and_those_that_would_be_lost() {
    assert_eq!(after(&[("a", "a/1=x,y a/2=z,x"), ("a", "a/1=x,y a/3=")]), "a/1=x,y a/3=x,z");
    assert_eq!(after(&[("a b", "a/1=x b/1="), ("a? b", "b/2=")]), "a/1=x b/2=");
    assert_eq!(after(&[("a b", "a/1=x b/1="), ("a b", "a/2= b/2=")]), "a/2=x b/2=x");
    let [long, longer] = ["l".repeat(600), "m".repeat(600)];
    assert_eq!(
        after(&[("a", &format!("a/1={long} a/2={longer}")), ("a", "a/3=")]),
        format!("a/3={long}")
    );
    let first = ("a", "a/1=x,y a/2=y,x");
    assert_eq!(after(&[first, ("a", "a/1=x,y a/3= a/4=")]), "a/1=x,y a/3=x,y a/4=x,y");
    // Its keyspace is resharded, with and without a look in the middle.
    assert_eq!(after(&[first, ("b c", "b/1= c/1=")]), "b/1=x,y c/1=x,y");
    assert_eq!(
        after(&[first, ("a b c", ""), ("a b c", "b/1="), ("a b c", "b/1=x,y c/1=")]),
        "b/1=x,y c/1=x,y"
    );
    // A reference table is copied anew, beside the old stream.
    assert_eq!(after(&[("a", "a/1=x"), ("a b", "a/1=x b/1+=")]), "a/1=x b/1=x");
}

#[test]
fn what_a_stream_has_been_given_or_cleared_of_stays_so() {
    assert_eq!(after(&[("a", "a/1=x"), ("a", "a/2=own")]), "a/2=own");
    assert_eq!(after(&[("a", "a/1=x"), ("a", "a/1=x a/2="), ("a", "a/1=x a/2=")]), "a/1=x a/2=");
    assert_eq!(after(&[("a", "a/1=x"), ("a", "a/1="), ("a", "a/2=")]), "a/2=");
}

#[test]
fn a_namesake_inherits_nothing() {
    assert_eq!(after(&[("a b", "a/1=x b/1=x"), ("a b", "a/2+= b/2+=")]), "a/2= b/2=");
    assert_eq!(
        after(&[("a b", "a/1=x b/1=x"), ("a b?", "a/2+="), ("a b", "a/2= b/2+=")]),
        "a/2= b/2="
    );
}

#[test]
fn a_first_look_takes_each_shard_as_it_is() {
    assert_eq!(after(&[("a b", "a/1=x b/1=")]), "a/1=x b/1=");
    assert_eq!(after(&[("a b?", "a/1=x"), ("a b", "a/1=x b/1=")]), "a/1=x b/1=");
}

#[test]
fn a_silent_shard_keeps_its_streams() {
    let both = look(None, "a b", "a/1=x b/1=", None);
    assert_eq!(look(Some(&both), "a b?", "a/1=x", None), both);
    assert!(!look(Some(&both), "a b?", "", None).gone);
    assert!(look(Some(&both), "a b", "", None).gone && look(Some(&both), "c", "", None).gone);
}

#[test]
fn only_a_reverse_workflow_that_is_new_joins_its_partners_groups() {
    let running = look(None, "t", "t/1=x", None);
    let switched = look(Some(&running), "t", "t/1!=x", None);
    let found_switched = look(None, "t", "t/1!=x", None);
    assert_eq!(listed(&look(None, "s", "s/1=", Some(&switched))), "s/1=x");
    assert_eq!(listed(&look(None, "s", "s/1!=", Some(&running))), "s/1=");
    assert_eq!(listed(&look(None, "s", "s/1+=", Some(&switched))), "s/1=");

    let old = look(None, "s", "s/1=", Some(&found_switched));
    assert_eq!(listed(&old), "s/1=");
    assert_eq!(listed(&look(Some(&old), "s", "s/2=", Some(&found_switched))), "s/2=x");
}
