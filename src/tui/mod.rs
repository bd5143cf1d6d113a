pub struct Endpoint {
    pub url: String,
    pub key: String,
}
pub struct Start {
    pub attachment: std::sync::Arc<crate::session::Attachment>,
    pub endpoint: Option<Endpoint>,
    pub tool_bytes: u64,
    pub file: Option<std::path::PathBuf>,
    pub opening: Option<crate::notebook::Edit>,
    pub offers_picker: bool,
}
pub async fn run(_: Start, _: impl Future<Output = ()>) -> anyhow::Result<()> {
    anyhow::bail!("the screen is not built yet")
}
