//! Finds out how the process was launched.

use std::env;

use emberloom_core::{Error, Result};

use super::World;

/// Where Open MPI, MPICH, Slurm's `srun` and `torchrun` give the number of ranks, the likeliest first.
const SIZES: [&str; 4] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", "WORLD_SIZE"];

/// Ranks that do not find each other would each train alone, in one folder.
pub(super) fn join() -> Result<World> {
    let launched =
        SIZES.into_iter().find_map(|name| Some((name, env::var(name).ok()?.parse().ok()?)));
    let Some((name, size @ 2_usize..)) = launched else { return Ok(World::single()) };
    cfg_select! {
        feature = "mpi" => {{
            let (mpi, host) = super::mpi::Mpi::start()?;
            let world = cfg_select! {
                feature = "nccl" => { World::new(super::nccl::Nccl::over(mpi)) }
                _ => { World::new(mpi) }
            };
            if world.size() != size {
                let problem = format!("MPI finds {} of them; launch with mpirun, or srun --mpi=pmix", world.size());
                return Err(Error::setting(name, size, problem));
            }
            super::cores::divide(&world, &host).map(|()| world)
        }}
        _ => { Err(Error::setting(name, size, "this program was built without emberloom's feature `mpi`; to run alone, unset it")) }
    }
}
