use thallo_sdk::{Context, Result};

#[derive(serde::Deserialize)]
struct Person {
    name: String,
}

fn greet(ctx: &Context, person: Person) -> Result<String> {
    thallo_sdk::info!("attempt {}", ctx.job().attempt);
    Ok(format!("Hello, {}!", person.name))
}

thallo_sdk::plugin!(greet);

#[cfg(test)]
mod tests {
    use thallo_sdk::testing::TestJob;

    #[test]
    fn greets_by_name() {
        let report = TestJob::new(r#"{"name": "Ada"}"#).run(super::greet);
        assert_eq!(report.result.unwrap(), "Hello, Ada!");
    }
}
