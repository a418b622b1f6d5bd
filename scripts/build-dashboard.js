export async function buildDashboard() {}
