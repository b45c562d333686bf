//! Tags every stream of a workflow through the library, with no listener:
//!
//!     cargo run --example tag_workflow -- vrproxy.toml customer cust2cust a,b

use std::process::ExitCode;

use vrproxy::{Config, Fleet};

#[tokio::main]
async fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [config, keyspace, workflow, tags] = &arguments[..] else {
        eprintln!("usage: tag_workflow CONFIG KEYSPACE WORKFLOW TAGS");
        return ExitCode::from(2);
    };
    match tag(config, keyspace, workflow, tags).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error {}: {error}", error.code());
            ExitCode::FAILURE
        }
    }
}

async fn tag(config: &str, keyspace: &str, workflow: &str, tags: &str) -> vrproxy::Result<()> {
    let fleet = Fleet::open(Config::load(config)?).await?;
    let tagged = fleet.tag_workflow(keyspace, workflow, tags).await;
    fleet.close().await;
    for (tablet, rows) in tagged? {
        println!("{tablet} {rows}");
    }
    Ok(())
}
