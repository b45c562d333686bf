//! MOVE TABLES and MERGE, under an application that writes through vtgate. Each is judged by the streams'
//! own rows, and by comparing every table of the two keyspaces row by row.

mod faults;
mod move_tables;
mod rig;
mod statements;
mod strikes;
