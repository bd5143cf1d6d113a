// `include_dir!` embeds these folders, and cannot tell Cargo so itself.
fn main() {
    println!("cargo::rerun-if-changed=sandbox-image");
    println!("cargo::rerun-if-changed=themes");
}
