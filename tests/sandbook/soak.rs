//! A long seeded run of everything at once.

use crate::support::*;

const CELLS: usize = 10_000;

#[derive(Debug)]
struct Usage {
    kilobytes: u64,
    descriptors: usize,
    /// With zombies, and with the sandbox's.
    processes: usize,
}

fn usage(agent: &mut Agent, world: &World) -> Usage {
    let inside = agent.ok("await mcp_mock.counter()\nsum(name.isdigit() for name in os.listdir('/proc'))");
    let pid = agent.process.0.id().to_string();
    let children = world.program("ps").args(["-o", "pid=", "--ppid", &pid]).exits(0).lines().count();
    Usage {
        kilobytes: agent.process.kilobytes("RssAnon"),
        descriptors: std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count(),
        processes: children + inside.parse::<usize>().unwrap(),
    }
}

#[test]
fn ten_thousand_mixed_cells_lose_nothing_and_leak_nothing() {
    let world = World::new();
    let mut agent = world.with_mock().agent(&[]);
    let mut random = fastrand::Rng::with_seed(7);
    let (mut total, mut screen, mut early) = (0, None, None);
    agent.ok("import ctypes, os, time\ntotal = 0");
    for cell in 0..CELLS {
        match random.u32(..1000) {
            0..3 => {
                agent.within(0.05, "while True: pass").error().has("timed out");
            }
            3..8 => {
                let cancelled = agent.begin("await mcp_mock.nap(600)");
                std::thread::sleep(std::time::Duration::from_micros(random.u64(..5000)));
                agent.cancel(cancelled);
            }
            8..18 => {
                agent.error("total = -1\nctypes.string_at(0)").has("rolled back");
            }
            18..21 => {
                agent.error("await mcp_mock.quit()").has("last words");
            }
            21..23 if screen.is_some() => screen = None,
            21..23 => screen = Terminal::open(&world, ""),
            23..80 => {
                agent.error(&format!("raise ValueError({cell})")).has(&format!("ValueError: {cell}"));
            }
            80..300 => assert_eq!(agent.ok(&format!("mcp_mock.echo(number={cell})['number']")), cell.to_string()),
            300..330 => assert_eq!(agent.ok(&format!("print('{cell}\\n' * 999)")).lines().count(), 999),
            _ => {
                total += cell;
                assert_eq!(agent.ok(&format!("total += {cell}\ntotal")), total.to_string());
            }
        }
        if cell == CELLS / 5 {
            early = Some(usage(&mut agent, &world));
        }
    }
    drop(screen);
    let (early, late) = (early.unwrap(), usage(&mut agent, &world));
    // The margins are a screen's socket, a checkpoint on its way out, and the allocator's slack.
    assert!(late.descriptors <= early.descriptors + 2, "{early:?} {late:?}");
    assert!(late.processes <= early.processes + 2, "{early:?} {late:?}");
    assert!(late.kilobytes <= early.kilobytes + 4096, "{early:?} {late:?}");
}

/// The soak meets this moment by chance, and rarely.
#[test]
fn an_interrupt_while_a_cell_becomes_a_task_leaves_no_complaint() {
    let world = World::new();
    let mut agent = world.agent(&[]);
    agent.ok("import asyncio, gc, signal\nloop = asyncio.get_event_loop()");
    agent.ok("def interrupt(*_, **__):\n    del loop.call_soon\n    signal.raise_signal(signal.SIGINT)\nloop.call_soon = interrupt");
    assert!(!agent.error("await asyncio.sleep(600)").contains("destroyed"));
    assert_eq!(agent.ok("gc.collect()\nawait asyncio.sleep(0, 7)"), "7");
    // A task of the cell's own is still reported.
    agent.ok("async def stuck(): await loop.create_future()\nasyncio.create_task(stuck())\nawait asyncio.sleep(0)\ngc.collect()").has("destroyed");
}
