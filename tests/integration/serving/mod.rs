//! Commands that let an agent, or a closed terminal, drive runs.
