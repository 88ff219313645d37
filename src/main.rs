fn main() -> std::process::ExitCode {
    swarm::init();
    swarm::cli::main()
}
